"""Tells where a Word document's floating text box lies, as far as the file states it."""

from typing import NamedTuple
from xml.etree.ElementTree import Element

from .ooxml import frame_of, local_name, signed_number
from .shadows import points


class Place(NamedTuple):
    """Two frames can be compared only if they have the same origin. One of no size is near no other."""

    origin: tuple[object, ...] = ()
    frame: tuple[float, float, float, float] = (0, 0, 0, 0)
    """The corner, the width and the height."""

    def within(self, element: Element) -> "Place":
        """The place of what an element of a drawing holds, if the element itself is at this one."""
        name = local_name(element)
        if name == "anchor":
            across, down, size = map(element.find, ("{*}positionH", "{*}positionV", "{*}extent"))
            if across is None or down is None or size is None:
                return NOWHERE
            x, y = (signed_number(axis.findtext("{*}posOffset")) for axis in (across, down))
            origin = tuple((axis.get("relativeFrom"), axis.findtext("{*}align")) for axis in (across, down))
            return Place(origin, (x, y, signed_number(size.get("cx")), signed_number(size.get("cy"))))
        if name in ("wgp", "grpSp", "wpc", "group"):
            return Place((element,))
        if name == "wsp" and self.origin and isinstance(self.origin[0], Element):
            return self._replace(frame=frame_of(element) or NOWHERE.frame)
        if "absolute" in (written := element.get("style", "")):  # In VML, as Word wrote shapes until 2007
            style = {
                key.strip(): value for key, _, value in (each.partition(":") for each in written.split(";"))
            }
            left, top = (
                points(style.get(f"margin-{side}") or style.get(side, "")) for side in ("left", "top")
            )
            width, height = (points(style.get(side, "")) for side in ("width", "height"))
            bases = sorted(each for each in style.items() if each[0].startswith("mso-position"))
            return Place((*self.origin, *bases), (left, top, width, height))
        return self


NOWHERE = Place()
