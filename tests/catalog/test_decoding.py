# ruff: noqa: RUF001
import pytest

from skillyard import SkillValidationError
from skillyard.toolkit.decoding import decode, encoding_of
from skillyard.toolkit.tables.reader import read_table

TEXTS = {
    "cp1254": "ad;iş\nŞükrü Çağlayan;Öğretmen olarak çalışıyor\nIşıl Doğru;Sağlık müdürlüğünde görevli\n",
    "cp1251": "Город;Товар\nМосква;Зелёный чай\nКазань;Чёрный кофе\n",
    "cp932": "番号,都市\n1,東京都の本社\n2,大阪府の支店\n",
    "mac-roman": "nom,ville\nAndré,Sète\nThérèse,Alençon\nBenoît,Besançon\n",
    "cp1252": "navn,by\nSøren,Århus\nBjørn,Næstved\n",
    "cp866": "Город;Товар\nМосква;Зелёный чай\nКазань;Чёрный кофе\n",
    "cp852": "jméno;město\nJiří Dvořák;Plzeň\nZdeněk Šťastný;České Budějovice\n",
    "utf-8": "name,mark\nZoë,✓\n",
    "utf-16": "name,mark\nZoë,✓\n",
    "utf-16-le": "name,mark\nZoë,1\nBob,2\n",
}


@pytest.mark.parametrize("encoding", TEXTS)
def test_a_table_and_a_text_get_the_same_letters_and_name_the_encoding(encoding, tmp_path):
    content = TEXTS[encoding].encode(encoding)
    assert decode(content) == (TEXTS[encoding], encoding)
    (path := tmp_path / "table.csv").write_bytes(content)
    table = read_table(path, typed=False)
    assert table.metadata["encoding"] == encoding
    assert table.metadata["delimiter"].join(table.frame.collect().row(0)) == TEXTS[encoding].split("\n")[1]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late_in_one_long_line(encoding):
    text = (
        "The order was shipped on time, and the customer paid for it. " * 20_000
        + "Søren og Bjørn kører på søndag til Næstved"
    )
    assert decode(text.encode(encoding)) == (text, encoding)


def test_a_stated_encoding_outranks_the_guess_but_not_a_byte_order_mark():
    assert decode("Łódź".encode("cp1250"), stated="windows-1250") == ("Łódź", "cp1250")
    assert decode("Łódź".encode("utf-8-sig"), stated="cp1250") == ("Łódź", "utf-8")
    assert encoding_of(b"plain") == "utf-8"
    with pytest.raises(SkillValidationError, match="'klingon' is no encoding"):
        decode(b"a", stated="klingon")
    with pytest.raises(SkillValidationError, match=r"a\.txt is not valid utf-8"):
        decode(b"\xe9", "a.txt", "utf-8")
