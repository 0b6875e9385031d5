"""Write labels as hierarchical keywords, in one XMP sidecar per media file."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from xml.sax.saxutils import escape

from camtrap_al.domain.annotation import Observation, Source
from camtrap_al.formats.common.export_options import ExportOptions, ExportSummary
from camtrap_al.formats.common.file_tree import write_tree
from camtrap_al.formats.common.survey import Survey
from camtrap_al.formats.common.text import INVALID_IN_XML
from camtrap_al.formats.common.tree_manifest import TreeFile
from camtrap_al.media.digests import compute_content_digest

_PACKET_TEMPLATE = """<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="camtrap-al">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about=""
    xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:lr="http://ns.adobe.com/lightroom/1.0/"
    xmlns:digiKam="http://www.digikam.org/ns/1.0/">
   <dc:subject><rdf:Bag>{flat}</rdf:Bag></dc:subject>
   <lr:hierarchicalSubject><rdf:Bag>{lightroom}</rdf:Bag></lr:hierarchicalSubject>
   <digiKam:TagsList><rdf:Seq>{digikam}</rdf:Seq></digiKam:TagsList>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
"""


def write_sidecars(survey: Survey, output_directory: Path, options: ExportOptions) -> ExportSummary:
    """Write a sidecar per labelled file of `survey` to `output_directory`, and return a summary."""
    is_media_root = output_directory == survey.media_root.resolve()
    missing_media_ids = survey.get_missing_media_ids() if is_media_root else set()
    packets: dict[str, bytes] = {}
    stem_counts: Counter[str] = Counter()

    def iter_sidecars() -> Iterator[TreeFile]:
        for record in survey.iter_media():
            if not record.source or record.id in missing_media_ids:
                continue
            name = record.path
            if options.short_names:
                # A still and its clip may share a stem. The second then keeps its whole name.
                stem = name.rpartition(".")[0]
                stem_counts[stem] += 1
                name = stem if stem_counts[stem] == 1 else name
            checksum, packet = _build_packet(
                record.observations, record.source, record.seen is False
            )
            packets[checksum] = packet
            yield TreeFile(f"{name}.xmp", record.path, record.source.value, checksum)

    def create_sidecar(file: TreeFile, target: str) -> None:
        with open(target, "xb", buffering=0) as stream:  # noqa: PTH123 (a million calls)
            stream.write(packets[file.content_key])

    summary = write_tree(output_directory, iter_sidecars(), create_sidecar)
    if not is_media_root:
        summary.notes.append(
            "Programs read a sidecar only beside its photo. To put them there, give the photo "
            "folder as --out."
        )
    return summary


@lru_cache(maxsize=4096)
def _build_packet(
    observations: tuple[Observation, ...], source: Source, is_inherited: bool
) -> tuple[str, bytes]:
    """Return the checksum and XMP packet of a label. `is_inherited` means from its burst."""
    # Keywords are a set, so a missing or repeated count would make the others a false total.
    counts = {group.count for group in observations} - {None, 0}
    has_counts = len(counts) == len(observations) and not is_inherited
    keywords = []
    for group in observations:
        keywords.append(("Species", group.species))
        keywords += [("Count", str(group.count))] if has_counts else []
        keywords += [(name.title().replace("_", ""), value) for name, value in group.attributes]
    keywords = [*dict.fromkeys(keywords), ("LabelSource", source.value)]
    keywords += [("LabelSeen", "no")] if is_inherited else []

    def format_list_items(texts: Iterator[str]) -> str:
        lines = (" ".join(INVALID_IN_XML.sub(" ", text).split()) for text in texts)
        return "".join(f"<rdf:li>{escape(line)}</rdf:li>" for line in lines)

    packet = _PACKET_TEMPLATE.format(
        flat=format_list_items(value for name, value in keywords if name == "Species"),
        lightroom=format_list_items(
            f"{name}|{value.replace('|', ' ')}" for name, value in keywords
        ),
        digikam=format_list_items(f"{name}/{value.replace('/', ' ')}" for name, value in keywords),
    ).encode()
    return compute_content_digest(packet).hex(), packet
