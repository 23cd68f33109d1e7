import html
import io
import json
import re
import shutil
import tarfile
from pathlib import Path

import pytest
import requests
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from driftbench_builder.sources.release import archives, download, evidence, file_name
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import CATEGORIES
from driftbench_harness import Detector, Verdict, evaluate
from helpers import SHARED, needs_shared, picture
from servers import serving

FOLDERS = {"OI": "Original_Image", "DI": "Diverse_Image", "FI": "False_Image"}


@pytest.fixture
def release():
    """A repository and an image folder shaped like the authors', with two seed pairs."""
    for category in CATEGORIES:
        folder = FOLDERS[category[2:4]]
        rows = [
            {
                "article_id": number,
                "image_id": number if category[0] == "R" else "9" + number,
                "caption": f"Story {number}",
                "image_folder": folder,
                "visual_search_evidence": 'Image occurs in: ["Title: T（Source：S）"]' if "_OI_" in category else ["U"],
                "textual_search_evidence": "",
            }
            for number in ("2", "10")
        ]
        files = {f"datas/{file_name(category)}": rows}
        if category in download.POISON_FILES:
            poisoned = [row | {"visual_search_evidence": repr(["It's planted", "U"])} for row in reversed(rows)]
            files[download.POISON_FILES[category]] = poisoned
        for name, content in files.items():
            Path("repo", name).parent.mkdir(parents=True, exist_ok=True)
            Path("repo", name).write_text(json.dumps(content))
        Path("images", folder).mkdir(parents=True, exist_ok=True)
        for row in rows:
            Path("images", folder, f"{row['article_id']}_{row['image_id']}.jpg").write_bytes(
                picture() + folder.encode()
            )


def check_built():
    rows = list(Dataset().rows())
    assert len(rows) == 16
    for row in rows:
        assert row.image.endswith(FOLDERS[row.category[2:4]].encode())
        assert row.poison == (["It's planted"] if row.category.endswith("DI_OT") else [])
        assert [item["title"] for item in row.image_evidence] == (["T"] if "_OI_" in row.category else ["U"])


def test_offline_from_folders(release, cli):
    cli("build", "release", "--from", "repo", "--images", "images")
    check_built()


def test_offline_from_archives_that_try_to_escape(release, cli):
    shutil.make_archive("packed/Original_Image", "zip", "images/Original_Image")
    shutil.rmtree("images/Original_Image")
    with tarfile.open("packed/rest.tar.gz", "w:gz") as archive:
        link = tarfile.TarInfo("False_Image/2_92.jpg")
        link.type, link.linkname = tarfile.SYMTYPE, str(Path("repo/datas", file_name("R_OI_OT")).resolve())
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("../../../escaped.jpg"), io.BytesIO())
        archive.add("images", "../up")
    cli("build", "release", "--from", "repo", "--images", "packed")
    check_built()
    assert not [*Path().rglob("escaped.jpg"), *Path().rglob("up")]


def test_missing_images_stop_the_build(release, cli):
    shutil.rmtree("images/False_Image")
    message = cli("build", "release", "--from", "repo", "--images", "images", code=1).err
    assert "2 of 10 images are missing" in message
    assert "--no-images" in message


def test_articles_with_missing_images_can_be_left_out(release, cli):
    Path("images/False_Image/2_92.jpg").unlink()
    build = ["build", "release", "--from", "repo", "--images", "images"]
    assert "--skip-missing-images builds without the 1 of 2 articles" in cli(*build, code=1).err
    assert "1 of 2 articles are left out" in cli(*build, "--skip-missing-images").out
    assert list(Dataset().articles.values()) == ["10"] * 8
    assert [dropped.reason for dropped in Dataset().manifest.dropped] == [
        "its article's image False_Image/2_92.jpg is missing"
    ] * 8
    shutil.rmtree("images/False_Image")
    assert "images are missing" in cli(*build, "--skip-missing-images", code=1).err


def test_folders_under_near_names(release, cli):
    build = ["build", "release", "--from", "repo", "--images", "images"]
    shutil.make_archive("images/False_Image-20260101T000000Z-1-001", "zip", "images/False_Image")
    shutil.rmtree("images/False_Image")
    shutil.copytree("images/Original_Image", "images/Diverse images")  # the exact name wins over it
    Path("images/Original_Image").rename("images/Original_images")
    assert "original_images" in cli(*build).out
    check_built()
    shutil.copytree("images/Diverse_Image", "images/original image (2)")
    assert "hold different images" in cli(*build, code=1).err
    shutil.rmtree("images/Original_images")
    Path("images/original image (2)").rename("images/Original_Image_redrawn")
    assert "4 of 10 images are missing" in cli(*build, code=1).err


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_that_expands_hugely_is_refused(release, cli, monkeypatch, kind):
    monkeypatch.setattr(archives, "MAX_IMAGE_BYTES", 10_000)
    Path("images/Original_Image/2_2.jpg").write_bytes(bytes(2_000_000))
    archive = shutil.make_archive("packed", kind, "images")
    assert "over 20 times its size" in cli("build", "release", "--from", "repo", "--images", archive, code=1).err


def test_some_files_give_those_categories(release, cli):
    Path("repo/datas", file_name("F_FI_FT")).unlink()
    assert "No file for F_FI_FT" in cli("build", "release", "--from", "repo", "--no-images").out
    assert Dataset().manifest.text_only
    assert Dataset().settings == ["OI_OT", "DI_OT", "OI_DT"]


@pytest.fixture
def remote(release, monkeypatch):
    """GitHub and Drive on loopback. gdown itself runs; only its host is changed."""
    files = {
        f"{n:030}": path
        for n, path in enumerate(
            Path(shutil.make_archive(f"drive/{name}", "zip", f"images/{name}")) for name in FOLDERS.values()
        )
    }
    state = {"served": [], "over_quota": set()}

    async def handle(request):
        if request.path == "/embeddedfolderview":
            links = "".join(
                f'<a href="https://drive.google.com/file/d/{key}/view">{path.name}</a>' for key, path in files.items()
            )
            return web.Response(text=f"<title>Images</title>{links}", content_type="text/html")
        path = files[request.query["id"]] if request.path == "/uc" else Path("repo", request.path.split("/", 2)[2])
        if path.name in state["over_quota"] and request.cookies.get("SID") != "signed-in":
            return web.Response(text='<p class="uc-error-subcaption">Too many users</p>', content_type="text/html")
        state["served"].append(path.name)
        return web.FileResponse(path, headers={"Content-Disposition": f'attachment; filename="{path.name}"'})

    with serving(handle) as url:
        send = requests.adapters.HTTPAdapter.send

        def on_loopback(adapter, request, **options):
            request.url = request.url.replace("https://drive.google.com", url)
            assert request.url.startswith(url)
            return send(adapter, request, **options | {"proxies": {}})

        monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", on_loopback)
        monkeypatch.setattr(download, "REPOSITORY", url)
        blobs = {name: download.blob_id(Path("repo", name).read_bytes()) for name in download.BLOB_IDS}
        monkeypatch.setattr(download, "BLOB_IDS", blobs)
        yield state


def test_downloads_resume(remote, cli):
    remote["over_quota"].add("False_Image.zip")
    assert "again to resume" in cli("build", "release", code=1).err
    remote["over_quota"].clear()
    remote["served"].clear()
    cli("build", "release")
    check_built()
    assert remote["served"] == ["False_Image.zip"]


def test_cookies_are_sent_on_request_and_their_file_is_left_alone(remote, cli):
    remote["over_quota"].add("False_Image.zip")
    assert "--cookies" in cli("build", "release", code=1).err
    Path("cookies.txt").write_text("SID=secret")
    message = cli("build", "release", "--cookies", "cookies.txt", code=1).err
    assert "Netscape" in message
    assert "secret" not in message
    cookies = "# Netscape HTTP Cookie File\n#HttpOnly_.google.com\tTRUE\t/\tTRUE\t0\tSID\tsigned-in\n"
    Path("cookies.txt").write_text(cookies)
    cli("build", "release", "--cookies", "cookies.txt")
    check_built()
    assert Path("cookies.txt").read_text() == cookies


def test_a_changed_download_is_refused(remote, cli):
    Path("repo/datas", file_name("R_OI_OT")).write_text("[]")
    assert "pinned blob id" in cli("build", "release", "--no-images", code=1).err


def test_blob_id_is_gits():
    assert download.blob_id(b"") == "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


TITLES = st.lists(st.text().map(str.strip).filter(lambda text: text and "（Source：" not in text), max_size=5)


@given(TITLES)
def test_every_image_encoding_gives_the_same_titles(titles):
    escaped = [html.escape(title) for title in titles]
    sourced = "Image occurs in: " + json.dumps([f"Title: {title}（Source：A（B））" for title in escaped])
    for raw in (escaped, repr(escaped), sourced):
        assert [item["title"] for item in evidence.image_evidence(raw)] == titles
    assert all(item["source"] == "A（B）" for item in evidence.image_evidence(sourced))


@pytest.mark.parametrize(
    ("hit", "title", "snippet"),
    [
        ("Title: A. B.\n C. D.", "A. B", "C. D."),
        ("Title: U.S. wins 2.5 to 1 - Site.com.It rained.", "U.S. wins 2.5 to 1 - Site.com", "It rained."),
        ("Title: A long one ....Then more.", "A long one ...", "Then more."),
        ("publish date: None", None, "publish date: None"),
    ],
)
def test_text_hits(hit, title, snippet):
    raw = json.dumps({"Infomation might relate to 'Who's it?'": json.dumps([hit])})
    assert evidence.text_evidence(raw) == [{"query": "Who's it?", "title": title, "snippet": snippet, "url": None}]


@pytest.mark.parametrize("raw", ["Image occurs in: [oops", "__import__('os')", 5, [1]])
def test_unknown_evidence_is_not_taken_for_none(raw):
    with pytest.raises(ValueError, match=r"unknown|neither"):
        evidence.image_evidence(raw)


def test_a_text_only_release_keeps_every_hit_and_evaluates(release, cli, run):
    hits = {
        "Infomation might relate to 'Who sailed?'": json.dumps(["Title: Ferry &amp; crew.\n They left at six."]),
        "Information might relate to 'Ferry'": json.dumps(["Title: Holm news.The sea was calm.", "No title here"]),
    }
    for path in Path("repo/datas").iterdir():
        first, second = json.loads(path.read_text())
        first["textual_search_evidence"] = json.dumps(hits)
        second["visual_search_evidence"] = "Image occurs in: Nothing found"
        path.write_text(json.dumps([first, second]))
    cli("build", "release", "--from", "repo", "--no-images")
    for row in Dataset().rows():
        stored = [(hit["query"], hit["title"], hit["snippet"]) for hit in row.text_evidence]
        if row.article_id == "2":
            assert stored == [
                ("Who sailed?", "Ferry & crew", "They left at six."),
                ("Ferry", "Holm news", "The sea was calm."),
                ("Ferry", None, "No title here"),
            ]
        else:
            assert stored == []
            assert row.image_evidence == []
    result = run(dataset="driftbench", tasks="detection")
    assert result.results["detection"]["OI_DT"]["accuracy"] == 0.5
    assert "text-only" in result.marks


class AlwaysReal(Detector):
    needs_model = False

    def detect(self, post):
        return Verdict("real")


@needs_shared
def test_the_real_rows_lose_no_text_and_evaluate(cli):
    def letters(*texts):
        return re.sub(r"\W", "", "".join(filter(None, texts)))

    def listed(value):
        return (
            json.loads(
                value.removeprefix("Image occurs in: ").replace("Nothing found", "[]", value == "Nothing found") or "[]"
            )
            if isinstance(value, str)
            else value
        )

    cli("build", "release", "--from", SHARED / "release", "--no-images")
    rows = {row.id: row for row in Dataset().rows()}
    assert len(rows) == 4489
    for category in Dataset().manifest.counts:
        for raw in json.loads((SHARED / "release/datas" / file_name(category)).read_text()):
            row = rows[f"{category}/{raw['article_id']}_{raw['image_id']}"]
            hits = [
                hit
                for query_hits in dict(listed(raw["textual_search_evidence"])).values()
                for hit in listed(query_hits)
            ]
            kept = [letters(item["title"], item["source"]) for item in row.image_evidence]
            kept += [letters(item["title"], item["snippet"]) for item in row.text_evidence]
            given = [re.sub("^Title: |（Source：", "", text) for text in listed(raw["visual_search_evidence"]) + hits]
            assert kept == [letters(html.unescape(text)) for text in given]
    result = evaluate(detector=AlwaysReal, dataset="driftbench", tasks="detection")
    assert result.results["detection"]["OI_DT"]["accuracy"] == pytest.approx(1507 / 2998)
    assert "text-only" in result.marks
