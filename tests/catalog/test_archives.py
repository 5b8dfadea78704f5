import struct
import zipfile

import pytest

from skillyard import SkillLimitError, SkillValidationError
from skillyard.toolkit.archives import check_zip, parse_xml


def pack(path, megabytes):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive, archive.open("part.xml", "w") as part:
        for _ in range(megabytes):
            part.write(bytes(1 << 20))
    return path


def test_a_small_archive_passes_however_well_it_packs(tmp_path):
    assert check_zip(pack(tmp_path / "a.zip", 2)) == ["part.xml"]


def test_an_archive_of_filler_is_refused_whether_or_not_it_admits_its_size(tmp_path):
    path = pack(tmp_path / "a.zip", 80)
    with pytest.raises(SkillLimitError, match="unpacks to 80 MB"):
        check_zip(path)
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 80 << 20), struct.pack("<I", 100)))
    with pytest.raises(SkillValidationError, match="damaged"):
        check_zip(path)


def test_entities_that_multiply_are_refused_and_plain_ones_work():
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    document = f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><a>&e%d;</a>'
    assert parse_xml((document % 1).encode()).text == "ha" * 10
    with pytest.raises(SkillLimitError, match="expand"):
        parse_xml((document % 10).encode())


def test_an_external_entity_is_not_loaded(tmp_path):
    (tmp_path / "other").write_text("private")
    with pytest.raises(SkillValidationError, match="entity"):
        parse_xml(f'<!DOCTYPE a [<!ENTITY e SYSTEM "{tmp_path}/other">]><a>&e;</a>'.encode())


def test_deep_nesting_is_refused():
    with pytest.raises(SkillLimitError, match="nests"):
        parse_xml(b"<a>" * 5000 + b"</a>" * 5000)


def test_a_small_archive_packed_with_bzip2_is_refused_since_its_ratio_has_no_bound(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("part.xml", "<a/>")
    with pytest.raises(SkillValidationError, match="method"):
        check_zip(path)
