"""As much of the Hugging Face Hub as pushing and loading one dataset needs."""

import base64
import hashlib
import json
import re

from aiohttp import web

REPO = "org/bench"
TOKEN = "hf_loopback"


class Hub:
    def __init__(self):
        self.commits = {}  # each commit's files, oldest first
        self.settings = {}
        self.blobs = {}
        self.events = []
        self.refuse_commit = None

    @property
    def files(self):
        return self.commits[self.resolve("main")]

    def resolve(self, revision):
        return list(self.commits)[-1] if revision == "main" else revision

    def commit(self, files):
        self.commits[sha := f"{len(self.commits) + 1:040x}"] = files
        return sha

    async def handle(self, request):
        path, origin = request.path, str(request.url.origin())
        if path.startswith("/upload/"):
            self.blobs[path.split("/")[-1]] = await request.read()
            return web.Response()
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return web.json_response({"error": "Invalid credentials"}, status=401)
        if path == "/api/validate-yaml":
            return web.json_response({"errors": [], "warnings": []})
        if path == "/api/repos/create":
            body, exists = await request.json(), bool(self.commits)
            if not exists:
                self.settings = {"private": body.get("private") or body.get("visibility") == "private", "gated": False}
                self.commit({".gitattributes": b""})
            return web.json_response({"url": f"{origin}/datasets/{REPO}"}, status=409 if exists else 200)
        if path.endswith("/info/lfs/objects/batch"):
            objects = [
                item | {"actions": {"upload": {"href": f"{origin}/upload/{item['oid']}"}}}
                for item in (await request.json())["objects"]
            ]
            return web.json_response({"objects": objects})
        route = re.fullmatch(rf"(?:/api)?/datasets/{REPO}(?:/([\w-]+)(?:/(\w+)(?:/(.*))?)?)?", path)
        if not route or (sha := self.resolve(route[2] or "main")) not in self.commits:
            return web.Response(status=404, headers={"X-Error-Code": "RevisionNotFound" if route else "RepoNotFound"})
        return await getattr(self, "on_" + (route[1] or "revision").replace("-", "_"))(request, sha, route[3])

    async def on_revision(self, request, sha, _):
        siblings = [{"rfilename": name} for name in self.commits[sha]]
        return web.json_response({"id": REPO, "sha": sha, "siblings": siblings, **self.settings})

    async def on_settings(self, request, *_):
        body = await request.json()
        if "visibility" in body:
            body["private"] = body.pop("visibility") == "private"
        self.settings |= body
        self.events.append(body)
        return web.json_response({})

    def entries(self, sha):
        files = [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in self.commits[sha].items()
        ]
        if any("/" in file["path"] for file in files):
            files.append({"type": "directory", "path": "data", "oid": "0"})
        return files

    async def on_tree(self, request, sha, folder):
        deep = request.query.get("recursive", "").lower() == "true"
        return web.json_response(
            [
                entry
                for entry in self.entries(sha)
                if (deep and not folder) or entry["path"].rpartition("/")[0] == (folder or "")
            ]
        )

    async def on_paths_info(self, request, sha, _):
        wanted = (await request.post()).getall("paths")
        return web.json_response([entry for entry in self.entries(sha) if entry["path"] in wanted])

    async def on_preupload(self, request, *_):
        files = (await request.json())["files"]
        modes = [
            {
                "path": file["path"],
                "uploadMode": "lfs" if file["path"].endswith(".parquet") else "regular",
                "shouldIgnore": False,
            }
            for file in files
        ]
        return web.json_response({"files": modes})

    async def on_commit(self, request, sha, _):
        header, *changes = map(json.loads, (await request.text()).splitlines())
        if self.refuse_commit or header["value"]["parentCommit"] != sha:
            return web.json_response({"error": "A commit has happened since"}, status=412)
        files = dict(self.files)
        for change in changes:
            value = change["value"]
            if change["key"] == "deletedFile":
                del files[value["path"]]
            else:
                files[value["path"]] = (
                    self.blobs[value["oid"]] if "oid" in value else base64.b64decode(value["content"])
                )
        self.events.append("commit")
        sha = self.commit(files)
        return web.json_response(
            {"commitOid": sha, "commitUrl": f"{request.url.origin()}/datasets/{REPO}/commit/{sha}"}
        )

    async def on_resolve(self, request, sha, name):
        if name not in self.commits[sha]:
            return web.Response(status=404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": sha})
        data = self.commits[sha][name]
        return web.Response(body=data, headers={"X-Repo-Commit": sha, "ETag": f'"{hashlib.sha1(data).hexdigest()}"'})
