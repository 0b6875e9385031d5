"""The default type of a label name."""

import pytest

from camtrap_al.domain.annotation import LabelType
from camtrap_al.domain.name_types import infer_label_type
from camtrap_al.domain.taxon import SpeciesList

NAMES_BY_TYPE = {
    LabelType.PERSON: """mountain biker|MountainBikers|mountainbiker|MOUNTAIN_BIKER|Setup_Pickup
        |setuppickup|camera set-up|Camera Check|calibration|Human-Camera Trapper|Homo Species
        |Horseback Rider|dogwalker|Dog-on-leash|deer hunter|hunter with dog|hunter's dog|hiker2
        |man and cat|hunter, duck|park ranger|field staff|ATVRider|children playing|old man
        |ranger's truck|randonneurs|Spaziergänger|Radfahrer|Jäger|cazador con perro|pessoas|umano
        |wandelaar met hond|человек|start|no dog, person|hunter carrying duck|farmer feeding cat
        |ranger releasing tortoise|man walking cat|boy near goose|mushroom picker|military|climber
        |teenager|family|family with dog|family walking|Förster|Förster mit Hund""",
    LabelType.VEHICLE: """pickup truck|pickuptruck|Pick-up|ATVs|4x4|white van|mountain bike
        |logging trucks|snowmobile|véhicule|vehiculo|Forstfahrzeug|veicolo|motorbike|boat
        |golf cart|golfcart""",
    LabelType.ANIMAL: """hunter's hartebeest|hunters_hartebeest|Hunter\u2019s
        cisticola|man-of-war bird|roadrunner|Greater RoadRunner|Indian runner duck|worker bee
        |boat-billed heron|Van Gelder's bat|Van Dam's vanga|Children's python|plains-wanderer
        |non-human primate|nonhuman primate|German shepherd|martin-pêcheur|martín pescador|buse
        |caracal|caribou|mandrill|manatee|maned wolf|fisher|loggerhead shrike|parasitic jaeger
        |goat kid|Menschenaffe|Vanellus vanellus|bushbuck|dog|horse|deer without people
        |fox family|Felidae family|family Felidae|family of foxes|Forster's tern|forsters_tern
        |military macaw|hunter's flying squirrel""",
    LabelType.BLANK: "empty",
    LabelType.UNKNOWN: "unknown",
}


@pytest.mark.parametrize("expected_type", NAMES_BY_TYPE)
def test_type_is_inferred_from_the_words_of_a_name(expected_type):
    names = [" ".join(name.split()) for name in NAMES_BY_TYPE[expected_type].split("|")]
    assert {name: infer_label_type(name) for name in names} == dict.fromkeys(names, expected_type)


def test_user_type_overrides_the_inferred_type():
    species = SpeciesList().with_type("swamp_walker", LabelType.ANIMAL)
    assert SpeciesList().is_person_or_vehicle("Swamp Walker")
    assert not species.is_person_or_vehicle("Swamp Walker")
