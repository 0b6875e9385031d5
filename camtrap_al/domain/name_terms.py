"""The terms by which a label name denotes a person or a vehicle.

Terms are separated by white space and compared without case or accents. A trailing `s` is
optional, and `_` joins the words of a phrase. Each list has English, then French, Spanish,
Portuguese, Italian, German and Dutch, with a few terms in other languages.
"""

# These denote a person wherever they occur in a name.
PERSON_TERMS = """
    human person people homo sapiens woman women child staff personnel crew team volunteer
    hiker hiking backpacker rambler jogger jogging pedestrian cyclist bicyclist motorcyclist
    cycling biker biking skier skiing snowshoer snowboarder snowmobiler kayaker equestrian
    horseback horseman horsemen poacher poaching trapper researcher biologist ecologist scientist
    technician surveyor student tourist visitor camper birder birdwatcher photographer herder
    herdsman herdsmen pastoralist villager landowner owner logger gamekeeper warden officer
    fisherman fishermen trespasser intruder recreationist passerby anthropogenic leash leashed
    dog_walking teenager teen toddler picker mountaineer
    humain humaine personne gens homme femme enfant randonneur randonneuse promeneur promeneuse
    marcheur pieton cycliste vetetiste vttiste joggeur skieur braconnier chercheur touriste
    cueilleur agriculteur
    humano humana persona gente hombre mujer mujeres nino senderista excursionista caminante peaton
    peatones ciclista jinete turista investigador investigadores investigadora guardaparque
    guardabosque trabajador trabajadores
    pessoa homem homens mulher mulheres crianca pedestre pesquisador pesquisadores
    umano umani persone uomo uomini donna donne bambino bambini escursionista escursionisti ciclisti
    turisti bracconiere operatore operatori
    mensch menschen personen leute frau frauen kinder reiter reiterin wanderin wilderer
    touristen
    mens mensen persoon kinderen boswachter onderzoeker recreant recreanten hardloper
    människa människor menneske mennesker ihminen człowiek ludzie člověk человек люди manusia
    人 人类 人間
"""

# Frames of a camera's setup or maintenance show a person.
CAMERA_SERVICE_TERMS = """
    setup set_up takedown take_down deployment deploy retrieval installation install maintenance
    service servicing calibration fieldwork camera_check camera_pickup camera_pick_up camera_test
    camera_removal camera_visit card_change card_swap battery_change battery_swap walk_test
    test_shot test_photo test_image
    mise_en_place entretien instalacion mantenimiento instalacao manutencao installazione
    manutenzione aufbau abbau wartung kontrolle plaatsen ophalen onderhoud
"""

VEHICLE_TERMS = """
    vehicle car automobile truck lorry lorries pickup pick_up minivan bus buses jeep suv 4x4 4wd
    atv utv ohv orv quad side_by_side tractor excavator bulldozer machinery trailer bike bicycle
    ebike mtb motorcycle moped scooter snowmobile skidoo canoe kayak aircraft airplane
    cart golf_cart buggy
    véhicule voiture camion camionnette tracteur vélo vtt moto motoneige
    vehículo coche carro camiones camioneta bicicleta bici motocicleta cuatrimoto
    veículo caminhão trator
    veicolo veicoli macchina trattore bicicletta
    auto fahrzeug fahrzeuge pkw lkw traktor trecker fahrrad fahrräder motorrad
    voertuig voertuigen fiets fietsen bromfiets brommer trekker
    fordon kjøretøy pojazd samochód машина автомобиль 车 车辆 車
"""

# These also occur in the names of animals: `hunter's hartebeest`, `worker bee`, `Van cat`.
AMBIGUOUS_PERSON_TERMS = """
    man men children boy girl hunter walker runner rider ranger worker farmer forester shepherd
    driver soldier angler police military army climber
    chasseur pêcheur coureur cavalier cavalière cazador cazadores pescador pescadores corredor
    caçador caçadores cacciatore cacciatori pescatore mann männer jäger wanderer
    förster ruiter
"""
AMBIGUOUS_VEHICLE_TERMS = "van boat train helicopter drone"

# These denote a person only as the entire name. `start` and `end` mark a camera's service visits.
WHOLE_NAME_PERSON_TERMS = "kid kind vrouw start end test"

# These denote people only at the start of a name: `family with dog`, but not `fox family`.
GROUP_TERMS = "family families young_family"

# These also match at the end of a compound word: `mountainbiker`, `Radfahrer`.
PERSON_SUFFIXES = """
    hiker biker cyclist people fahrer fahrerin gänger gängerin arbeiter wandelaar fietser
"""
VEHICLE_SUFFIXES = "vehicle truck bike fahrzeug fahrzeuge wagen voertuig"

# These form compounds with any term: `dogwalker`, `parkranger`.
COMPOUND_PREFIXES = "dog horse horseback camera field park forest forestry trail farm motor"

# An ambiguous term before one of these is part of an animal's name.
ANIMAL_NOUNS = """
    antelope hartebeest gazelle duiker kangaroo wallaby monkey lemur gibbon cat civet mongoose bat
    shrew mole mouse rat vole gerbil squirrel whale dolphin seal hound coonhound spaniel terrier
    bird duck goose heron egret hawk eagle owl gull petrel albatross dove pigeon parrot flycatcher
    grackle warbler wren finch sunbird cisticola nightjar tody tyrant tern macaw
    snake python viper boa lizard gecko skink turtle tortoise frog toad salamander fish shark eel
    crab snail jellyfish insect ant bee wasp termite beetle bug fly moth butterfly dragonfly
    damselfly caterpillar spider
"""

# Animal names that the rules above would misclassify as a person.
ANIMAL_PHRASES = """
    man_of_war man_o_war men_of_war isle_of_man man_eater man_eating road_runner race_runner
    tree_runner jungle_runner indian_runner blue_runner rainbow_runner plains_wanderer tree_hunter
    spider_hunter caterpillar_hunter german_shepherd australian_shepherd anatolian_shepherd
    belgian_shepherd shepherd_dog duitse_herder
    martin_chasseur martin_pêcheur martins_pêcheur balbuzard_pêcheur chat_pêcheur coureur_indien
    martín_pescador martín_cazador martim_pescador martin_pescatore falco_pescatore gato_pescador
    murciélago_pescador zwarte_ruiter kleine_jager middelste_jager grote_jager kleinste_jager
"""

NEGATIONS = "non no not not_a without sans sin sem senza ohne kein keine geen zonder"
# These end a noun phrase: in `man near duck`, `man` does not modify `duck`.
CONNECTIVES = """
    and or with without on onto in into at by near beside behind after under over above below from
    to toward for through past along across around among between next plus vs versus
    et avec y con e com und mit en met
"""
