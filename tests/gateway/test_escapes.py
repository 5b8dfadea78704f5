"""The quick search that comes before the masking of keys must let no spelling through."""

import string

from skillyard.skills.hiding import HIDDEN, Redactor


def test_a_key_is_hidden_whichever_of_its_letters_is_escaped():
    key = string.ascii_letters + string.digits
    hide = Redactor([key])
    for letter in key:
        for digits in (f"{ord(letter):04x}", f"{ord(letter):04X}"):
            spelled = key.replace(letter, f"\\u{digits}")
            assert hide(f"caf\\u00e9 {spelled}.") == f"caf\\u00e9 {HIDDEN}."
