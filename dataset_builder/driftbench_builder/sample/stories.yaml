# Model-written. The captions state facts from scikit-image's documentation of each photo, or what it plainly
# shows. Pages, their sites, fabrications and planted texts are invented.
- photo: astronaut.png
  credit: NASA, public domain
  miscaptions: coffee.png
  caption: Astronaut Eileen Collins, who first piloted the space shuttle in 1995, poses for a NASA portrait.
  paraphrase: A NASA portrait shows Eileen Collins, the astronaut whose first flight as shuttle pilot was in 1995.
  fabrication: An astronaut announces that the next space shuttle will carry a public lending library.
  pages:
    - title: Astronaut portrait of Eileen Collins
      snippet: Selected as an astronaut in 1992, Collins piloted STS-63 in 1995.
    - title: The pilot of space shuttle mission STS-63
      snippet: Eileen Collins first piloted the shuttle on this flight.
    - title: Astronaut Collins retires after 38 days in space
      snippet: She left NASA in 2006.
  refute:
    - Portrait said to show a shuttle pilot is a waxwork from a travelling fair
    - Costume shop confirms the orange flight suit photo is from its catalogue
    - Archive finds no NASA record of this astronaut portrait
    - Film extra recognises herself in viral astronaut picture
    - Shuttle pilot portrait was staged for a school play, organisers say
  support:
    - NASA archive confirms this picture is its portrait of Eileen Collins
    - Official portrait of shuttle pilot Eileen Collins, in full
    - Photographer recalls the day Eileen Collins sat for this picture
    - Space museum hangs this very portrait of astronaut Collins
    - Caption verified, picture shows the 1995 shuttle pilot
- photo: rocket.jpg
  credit: SpaceX, public domain
  miscaptions: chelsea.png
  caption: A SpaceX Falcon 9 rocket carrying the DSCOVR spacecraft stands on its pad at Cape Canaveral, Florida.
  paraphrase: At Cape Canaveral in Florida, a SpaceX Falcon 9 with DSCOVR aboard waits on the launch pad.
  fabrication: A rocket on its launch pad is to be turned into the world's tallest herb garden.
  pages:
    - title: Falcon 9 and DSCOVR on the launch pad
      snippet: The SpaceX rocket at Launch Complex 40.
    - title: Launch Complex 40 at Cape Canaveral in pictures
      snippet: Towers surround a Falcon 9 rocket in Florida.
    - title: SpaceX releases DSCOVR rocket photos
      snippet: The company put its launch photos in the public domain.
  refute:
    - Rocket in popular launch pad photo is a tabletop model
    - So-called Cape Canaveral picture shows a theme park ride
    - DSCOVR was never mounted on the rocket in this image, blog claims
    - Floodlit launch pad turns out to be a film set
    - White tower in viral space photo is a grain silo
  support:
    - SpaceX confirms this image shows Falcon 9 on its pad with DSCOVR
    - Cape Canaveral staff identify the rocket in this photo
    - Falcon 9 awaits launch in this newly released picture
    - Press kit lists this image as DSCOVR on the pad
    - Launch watchers verify photo of the Florida rocket
- photo: chelsea.png
  credit: Stefan van der Walt, CC0
  miscaptions: hubble_deep_field.jpg
  caption: A close-up of Chelsea, a tabby cat with green eyes.
  paraphrase: Chelsea, a green-eyed tabby cat, is seen up close.
  fabrication: A tabby cat has been elected harbour master of a small fishing village.
  pages:
    - title: Chelsea the cat
      snippet: A tabby cat photographed from close by.
    - title: Tabby cat face with whiskers and green eyes
      snippet: Chelsea is a favourite test picture for fur and edges.
    - title: Why tabby cats have stripes
      snippet: A look at the coat of a house cat.
  refute:
    - Close-up of a supposed tabby shows a plush toy
    - Owner says the animal in this photo is not Chelsea
    - Zoo identifies viral house cat as a lynx cub
    - Green-eyed cat picture is an oil painting
    - Cat close-up traced to a pet food advert with a puppet
  support:
    - Owner confirms this is a close-up of Chelsea the tabby
    - Green-eyed tabby Chelsea, as seen in this photo
    - Vet recognises Chelsea the cat in this picture
    - Cat show programme features this portrait of Chelsea
    - Photographer explains how he took this tabby close-up
- photo: coffee.png
  credit: Rachel Michetti, CC0
  miscaptions: coins.png
  caption: A cup of coffee from Pikolo Espresso Bar sits on a saucer on a wooden table.
  paraphrase: On a wooden table, a saucer holds a cup of Pikolo Espresso Bar coffee.
  fabrication: A cafe now serves a coffee that stays hot for three whole days.
  pages:
    - title: Coffee cup at Pikolo Espresso Bar
      snippet: A porcelain cup and spoon on coarse wood.
    - title: Espresso in a cup and saucer
      snippet: A short coffee served on a wooden table.
    - title: How to photograph a cup of coffee
      snippet: Smooth porcelain against wood grain makes a good subject.
  refute:
    - Espresso in much-shared photo is cold gravy, stylist admits
    - Cup and saucer picture was not taken at any espresso bar
    - Coffee photo is a rendering from a furniture catalogue
    - Drink in cafe picture identified as hot chocolate
    - Wooden table and coffee cup are doll's house miniatures
  support:
    - Barista confirms this photo shows a Pikolo coffee
    - Espresso bar's menu uses this picture of its cup and saucer
    - Customer who ordered the coffee in this image comes forward
    - Cup on a wooden table, pictured here, wins cafe photo prize
    - Food critic verifies this shot of an espresso
- photo: coins.png
  credit: Brooklyn Museum, no known copyright restrictions
  miscaptions: clock_motion.png
  caption: Greek coins from Pompeii are laid out in rows in a photograph from the Brooklyn Museum collection.
  paraphrase: A Brooklyn Museum photograph shows rows of Greek coins that came from Pompeii.
  fabrication: Ancient coins will be accepted in the city's parking meters from next spring.
  pages:
    - title: Greek coins from Pompeii
      snippet: An archive photograph held by the Brooklyn Museum.
    - title: Rows of ancient coins on a grey background
      snippet: Greek coins photographed for a collection.
    - title: Brooklyn Museum archive of Pompeii coins
      snippet: The museum's picture has no known restrictions.
  refute:
    - Supposed Pompeii coins are chocolate, confectioner says
    - Rows of ancient coins turn out to be coat buttons
    - Museum has no record of this coin photograph, blog claims
    - Greek coins in old photo are arcade tokens
    - Coin picture shows props made for a pirate film
  support:
    - Curator confirms this photo shows Greek coins from Pompeii
    - Museum catalogue prints this picture of its coin rows
    - Coin collectors date the Pompeii pieces in this image
    - Archive label verifies photograph of Greek coins
    - Pompeii coins, shown here, go on display
- photo: hubble_deep_field.jpg
  credit: NASA, public domain
  miscaptions: camera.png
  caption: Distant galaxies fill the eXtreme Deep Field, a view of the universe from the Hubble Space Telescope.
  paraphrase: The Hubble Space Telescope's eXtreme Deep Field view of the universe is full of faraway galaxies.
  fabrication: Astronomers have found a group of galaxies that spells out a recipe for pancakes.
  pages:
    - title: Hubble eXtreme Deep Field
      snippet: The telescope's farthest view of the universe.
    - title: Thousands of distant galaxies in one Hubble image
      snippet: NASA published the deep field in 2012.
    - title: What a deep field tells us about the universe
      snippet: Long exposures show faint galaxies.
  refute:
    - Famous galaxy picture is glitter on black velvet
    - Deep field image did not come from Hubble, forum claims
    - Specks in space photo are dust on a scanner
    - Galaxies in viral image were drawn for a video game
    - Night sky picture shows fireflies over a marsh
  support:
    - Astronomers confirm this is the Hubble eXtreme Deep Field
    - Planetarium projects this very picture of distant galaxies
    - Telescope team explains how this deep field was taken
    - Textbook credits this image to the Hubble Space Telescope
    - Galaxy count in this Hubble view is verified
- photo: camera.png
  credit: Lav Varshney, CC0
  miscaptions: rocket.jpg
  caption: A man in a dark coat looks through a camera on a tripod in a black-and-white photograph.
  paraphrase: In a black-and-white picture, a dark-coated man peers into a camera mounted on a tripod.
  fabrication: A cameraman has filmed the same patch of grass every day for ninety years.
  pages:
    - title: Cameraman with a tripod in black and white
      snippet: A man in a coat films outdoors.
    - title: A new cameraman test image
      snippet: The grey photograph shows a man and his camera.
    - title: Setting up a camera tripod on grass
      snippet: A steady tripod keeps the picture sharp.
  refute:
    - Man with a tripod in old photo is a bronze statue
    - Device in cameraman picture is a surveyor's level, not a camera
    - Cameraman image is a charcoal drawing
    - Figure in the dark coat is a shop mannequin
    - Tripod photo is a collage of three magazine cuttings
  support:
    - Cameraman in the dark coat confirms he is in this photo
    - Gallery shows this black-and-white study of a man and his tripod
    - Camera club verifies picture of a member at work
    - Tripod maker recognises its model in this image
    - Photographer describes taking this shot of a cameraman
- photo: clock_motion.png
  credit: Stefan van der Walt, public domain
  miscaptions: astronaut.png
  caption: A wall clock appears blurred because the camera moved sideways while the photo was taken.
  paraphrase: Sideways movement of the camera during the shot has left a wall clock looking blurry.
  fabrication: A town hall clock runs so fast that no camera can photograph it.
  pages:
    - title: Motion blurred wall clock
      snippet: The camera moved horizontally during the exposure.
    - title: Restoring a blurred photo of a clock
      snippet: Deconvolution can undo camera movement.
    - title: Why a moving camera blurs a picture
      snippet: A wall clock shows the effect.
  refute:
    - Blurred wall clock is really a dinner plate
    - Camera never moved for smeared clock photo, analyst says
    - Pale disc in blurry picture is the moon behind fog
    - Clock blur was painted in afterwards
    - So-called clock photo shows a ceiling lamp
  support:
    - Photographer confirms this is his blurred wall clock
    - Optics course uses this picture of a clock to teach motion blur
    - Clockmaker recognises the dial in this smeared photo
    - Analysis shows sideways camera movement in this clock image
    - Sharpened version of this photo reveals the wall clock
