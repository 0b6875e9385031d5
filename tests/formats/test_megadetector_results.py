"""Import of MegaDetector and SpeciesNet results."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

from camtrap_al.detection.imported import DetectionState, ImportedDetection, read_detections
from camtrap_al.domain.detection import Box
from camtrap_al.domain.errors import UserError
from camtrap_al.media.scan import scan_directory
from tests.media.images import encode_image

BOX = Box(0.1, 0.2, 0.3, 0.25)
CATEGORIES = {"1": "animal", "2": "person", "3": "vehicle"}


def make_detection(conf=0.9, bbox=BOX, category="1"):
    """Return a MegaDetector detection with `conf`, `bbox` and `category`."""
    return {"category": category, "conf": conf, "bbox": bbox}


def make_megadetector_document(images, info=None):
    """Return a MegaDetector document with the entries `images` and the header `info`."""
    info = {"detector": "md_v5a.0.0.pt"} if info is None else info
    return {"images": images, "detection_categories": CATEGORIES, "info": info}


def make_single_image_document(*detections, info=None):
    """Return a MegaDetector document whose only image has `detections`."""
    return make_megadetector_document([{"file": "A/0.jpg", "detections": detections}], info)


@pytest.fixture
def read_results(tmp_path):
    """A function that writes `content` to a results file and imports it."""

    def write_and_read(content, media_paths=("A/0.jpg",), **options):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "boxes.json").write_text(text, encoding="utf-8")
        return read_detections(tmp_path / "boxes.json", media_paths, tmp_path, **options)

    return write_and_read


def test_import_reports_detection_states_and_match_rate(read_results):
    images = [
        {
            "file": r"D:\survey\A\0.JPG",
            "detections": [make_detection(0.3, [0, 0, 1, 1]), make_detection()],
        },
        {
            "file": r"D:\survey\A\1.JPG",
            "detections": [make_detection(0.1), make_detection(category="0")],
        },
        {"file": r"D:\survey\A\2.JPG", "detections": None, "failure": "any wording"},
        {"file": r"D:\survey\A\9.AVI", "detections": [make_detection()], "frame_rate": 20},
    ]
    result = read_results(
        "\ufeff" + json.dumps(make_megadetector_document(images)),
        [f"A/{index}.jpg" for index in range(4)],
    )
    assert result.per_media == [
        ImportedDetection(DetectionState.DETECTED, BOX, 0.9),
        ImportedDetection(DetectionState.EMPTY),
        ImportedDetection(DetectionState.FAILED),
        ImportedDetection(DetectionState.NOT_IN_FILE),
    ]
    assert result.format_summary() == (
        "MegaDetector results cover 3 of 4 photos (75%) at threshold 0.2: "
        "1 detected, 1 empty, 1 failed, 1 not in file. Entries that match no photo: 1."
    )


def test_successful_entry_overrides_failed_duplicate(read_results):
    images = [{"file": "A/0.jpg", "detections": []}, {"file": "A/0.jpg", "failure": "x"}]
    assert read_results(make_megadetector_document(images)).per_media == [
        ImportedDetection(DetectionState.EMPTY)
    ]


@pytest.mark.parametrize(
    ("info", "threshold"),
    [
        ({}, 0.8),
        ({"format_version": "1.6"}, 0.2),
        ({"addaxai": {}}, 0.2),
        ({"addaxai": {"detection_model": "MD5A-0-0"}}, 0.2),
        ({"addaxai": {"detection_model": "MD1000-REDWOOD-0-0"}}, 0.3),
        ({"detector": "md_v4.1.0.pb", "format_version": 1.0}, 0.8),
        ({"detector": "megadetector_v3"}, 0.8),
        ({"detector": "MDV5B"}, 0.2),
        ({"detector": "md_v1000.0.0-redwood.pt"}, 0.3),
        ({"detector_metadata": {"megadetector_version": "v5a.0.1"}}, 0.2),
        ({"detector": "md_v5a", "detector_metadata": {"typical_detection_threshold": 0.6}}, 0.6),
    ],
)
def test_threshold_defaults_to_detector_version(read_results, info, threshold):
    assert (
        read_results(make_single_image_document(make_detection(threshold), info=info))
        .per_media[0]
        .state
        == "detected"
    )
    below_threshold = make_single_image_document(make_detection(threshold - 0.01), info=info)
    assert read_results(below_threshold).per_media[0].state == "empty"
    assert read_results(below_threshold, threshold=0.1).per_media[0].state == "detected"


def test_import_flags_people_and_prefers_animal_boxes(read_results):
    (detection,) = read_results(
        make_single_image_document(
            make_detection(0.99, [0, 0, 1, 1], "2"), make_detection(0.5, category=1)
        )
    ).per_media
    assert detection == ImportedDetection(DetectionState.DETECTED, BOX, 0.5, person=True)
    (detection,) = read_results(
        make_single_image_document(make_detection(0.7, [0.8, -0.01, 0.3, 0.51], "3"))
    ).per_media
    assert detection == ImportedDetection(
        DetectionState.DETECTED, Box(0.8, 0, 0.2, 0.5), 0.7, vehicle=True
    )


def test_speciesnet_entry_fails_only_on_detector_failure(read_results):
    predictions = [
        {
            "filepath": "/x/A/0.jpg",
            "failures": ["CLASSIFIER"],
            "detections": [make_detection(category="2")],
        },
        {"filepath": "/x/A/1.jpg", "failures": ["DETECTOR"]},
    ]
    result = read_results({"predictions": predictions}, ["A/0.jpg", "A/1.jpg"])
    assert [(detection.state, detection.person) for detection in result.per_media] == [
        ("detected", 1),
        ("failed", 0),
    ]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("tool", ["megadetector", "speciesnet"])
def test_boxes_are_mapped_to_upright_image(read_results, tmp_path, tool, orientation):
    stored = Image.new("L", (200, 100))
    stored.paste(255, (20, 10, 80, 30))
    (tmp_path / "A").mkdir()
    (tmp_path / "A/0.png").write_bytes(encode_image(stored, "PNG", orientation))
    with Image.open(tmp_path / "A/0.png") as image:
        upright = ImageOps.exif_transpose(image)

    def compute_bounding_box(image):
        left, top, right, bottom = np.divide(image.getbbox(), image.size * 2).tolist()
        return [left, top, right - left, bottom - top]

    detector_input = stored if tool == "megadetector" and orientation in (2, 4, 5, 7) else upright
    entry = {
        "file": "A/0.png",
        "detections": [make_detection(bbox=compute_bounding_box(detector_input))],
    }
    content = (
        make_megadetector_document([entry]) if tool == "megadetector" else {"predictions": [entry]}
    )
    assert read_results(content, ["A/0.png"]).per_media[0].box == pytest.approx(
        compute_bounding_box(upright)
    )


def test_repeated_boxes_are_suppressed_per_camera(read_results):
    static_box = make_detection(0.95, [0.7, 0.6, 0.1, 0.1])
    images = [{"file": f"A/{index}.jpg", "detections": [static_box]} for index in range(2000)]
    images[5]["detections"] = [static_box, make_detection(0.4)]
    images.append({"file": "B/0.jpg", "detections": [static_box]})
    result = read_results(make_megadetector_document(images), [image["file"] for image in images])
    boxes_by_index = {
        index: detection.box for index, detection in enumerate(result.per_media) if detection.box
    }
    assert boxes_by_index == {5: BOX, 2000: Box(0.7, 0.6, 0.1, 0.1)}
    assert result.repeat_count == 2000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "half-written"),
        (json.dumps(make_single_image_document(make_detection()))[:-40], "half-written"),
        ("path,label\n", "half-written, or not"),
        ("[1, 2]", "not a detector's results"),
        ('{"x": ' + "[" * 20_000_000, "not a detector's results"),
        ({"name": "package"}, "no list of 'images'"),
        ({"images": [{"id": 1, "file_name": "A/0.jpg"}]}, "image 1: it has no 'file'"),
        ({"images": []}, "neither boxes nor species"),
        ({"predictions": [{"filepath": "A/0.jpg"}]}, "neither boxes nor species"),
        (make_single_image_document(make_detection(bbox=[120, 80, 40, 40])), "fractions"),
        (make_single_image_document(make_detection(bbox=[0.1, 0.2])), "image 1: .*bbox"),
        (
            make_megadetector_document([{"file": "Z/9.jpg", "detections": []}]),
            "none of its 1 paths",
        ),
    ],
    ids=range(12),
)
def test_invalid_results_raise_user_error(read_results, content, message):
    with pytest.raises(UserError, match=message):
        read_results(content)


def test_missing_file_raises_user_error(tmp_path):
    with pytest.raises(UserError, match="cannot be read"):
        read_detections(tmp_path / "none.json", ["A/0.jpg"], tmp_path)


@pytest.mark.parametrize(
    ("name", "threshold"),
    [
        ("megadetector/md_v1.1_real_output.json", 0.2),
        ("megadetector/md_v1.4_ena24_classifications.json", 0.8),
        ("megadetector/md_failures_empty_info.json", 0.8),
        ("speciesnet/output_detector.json", 0.2),
        ("speciesnet/output_ensemble.json", 0.2),
    ],
)
def test_import_matches_published_samples(shared_directory, tmp_path, name, threshold):
    file = shared_directory / "formats" / name
    content = json.loads(file.read_text())
    entries = content.get("images") or content["predictions"]
    media_paths = [(entry.get("file") or entry["filepath"]).lstrip("/") for entry in entries]
    result = read_detections(file, media_paths, tmp_path)
    for entry, detection in zip(entries, result.per_media, strict=True):
        confident_boxes = [box for box in entry.get("detections") or [] if box["conf"] >= threshold]
        assert detection.state == (
            "failed" if "failure" in entry else "detected" if confident_boxes else "empty"
        )
        if confident_boxes:
            best = max(confident_boxes, key=lambda box: (box["category"] == "1", box["conf"]))
            assert detection.box == pytest.approx(best["bbox"], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "expected_box_count"), [("missouri", 946), ("caltech_night", 1026)]
)
def test_repeat_suppression_keeps_real_animals(shared_directory, name, expected_box_count):
    directory = shared_directory / "data" / name
    media_paths = scan_directory(directory / "images").media_paths
    result = read_detections(directory / "detections.json", media_paths, directory / "images")
    assert sum(detection.box is not None for detection in result.per_media) == expected_box_count


@pytest.mark.parametrize(("category", "person"), [("9", False), ("2", True)])
def test_unlisted_category_is_not_empty(read_results, category, person):
    document = make_single_image_document(make_detection(category=category)) | {
        "detection_categories": {"1": "animal"}
    }
    assert read_results(document).per_media == [
        ImportedDetection(DetectionState.DETECTED, BOX, 0.9, person)
    ]


def test_people_and_vehicles_are_flagged_below_high_threshold(read_results):
    document = make_single_image_document(
        make_detection(0.75, category="2"), make_detection(0.3, category="3"), info={}
    )
    assert read_results(document).per_media == [
        ImportedDetection(DetectionState.EMPTY, person=True, vehicle=True)
    ]


def test_clip_detection_has_frame_number(read_results):
    boxes = [make_detection(0.5) | {"frame_number": 3}, make_detection(0.9) | {"frame_number": 120}]
    assert read_results(make_single_image_document(*boxes)).per_media[0].frame == 120


def list_predicted_classes(result):
    """Return (media index, class name, score) for each prediction in `result`."""
    return [
        (int(media_index), result.classes[int(index)].name, round(score, 2))
        for media_index, _, index, score in result.predictions.tolist()
    ]


def test_classifications_include_empty_and_human(read_results):
    deer = make_detection() | {"classifications": [["1", 0.7], ["0", 0.2]]}
    low_confidence_box = make_detection(0.1) | {"classifications": [["0", 0.99]]}
    boxes = (
        [deer, low_confidence_box],
        [low_confidence_box],
        [make_detection(0.6, category="2")],
        None,
    )
    document = make_megadetector_document(
        [
            {"file": f"A/{index}.jpg", "detections": detections}
            for index, detections in enumerate(boxes)
        ]
    )
    document["classification_categories"] = {"0": "fox", "1": "roe deer"}
    result = read_results(document, [f"A/{index}.jpg" for index in range(4)])
    assert list_predicted_classes(result) == [
        (0, "roe deer", 0.7), (0, "fox", 0.2), (1, "empty", 0.9), (2, "human", 0.6),
    ]  # fmt: skip


def test_speciesnet_final_prediction_ranks_first_without_boxes(read_results):
    fox, dogs = (
        "1;mammalia;carnivora;canidae;vulpes;vulpes;red fox",
        "2;mammalia;carnivora;canidae;;;",
    )
    image = {"filepath": "A/0.jpg", "prediction": dogs, "prediction_score": 0.9}
    image["classifications"] = {"classes": [fox, "3;;;;;;blank"], "scores": [0.6, 0.1]}
    result = read_results({"predictions": [image]})
    assert result.classes == [("Canidae", "Canidae"), ("red fox", "Vulpes vulpes"), ("empty", None)]
    assert list_predicted_classes(result) == [
        (0, "Canidae", 0.9),
        (0, "red fox", 0.6),
        (0, "empty", 0.1),
    ]
    assert result.per_media == [ImportedDetection(DetectionState.NOT_IN_FILE)]
