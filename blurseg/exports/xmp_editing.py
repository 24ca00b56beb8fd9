"""Edits a user's XMP packet as XML. Exiv2 would rewrite it, and drop comments and properties that it converts."""

from xml.dom import minidom
from xml.parsers.expat import ExpatError

from blurseg.errors import InputError

REJECTED_RATING = -1
KEEP_KEYWORD = "blurseg keep"

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_XMP, _DUBLIN_CORE = "http://ns.adobe.com/xap/1.0/", "http://purl.org/dc/elements/1.1/"
_HIERARCHICAL_KEYWORDS = (
    ("http://ns.adobe.com/lightroom/1.0/", "hierarchicalSubject"),
    ("http://www.digikam.org/ns/1.0/", "TagsList"),
)


def set_pick(packet: bytes, is_kept: bool, default_rating: int) -> bytes:
    """Reject the photo, or add `KEEP_KEYWORD` and set `default_rating` unless it has stars. The rest is preserved."""
    try:
        document = minidom.parseString(packet)
        if document.doctype:
            raise InputError("not valid XMP, which has no DOCTYPE")
        roots = document.getElementsByTagNameNS(_RDF, "RDF")
        if not roots:
            raise InputError("not valid XMP, since it has no rdf:RDF element")
        descriptions = _list_children(roots[0], _RDF, "Description") or [_append_child(roots[0], _RDF, "Description")]
        _set_rating(descriptions, is_kept, default_rating)
        _set_keep_keyword(descriptions, is_kept)
        return b"\n".join(node.toxml().encode() for node in document.childNodes) + b"\n"
    except (ExpatError, LookupError, RecursionError) as error:  # LookupError: an unknown encoding
        raise InputError(f"not valid XMP ({error})") from error
    except ValueError as error:  # including the above, and an encoding that Expat does not support
        raise InputError(str(error)) from error


def _set_rating(descriptions: list[minidom.Element], is_kept: bool, default_rating: int) -> None:
    """A simple property is either an attribute or a child element, of any of the `descriptions`."""
    attributes = [node for item in descriptions if (node := item.getAttributeNodeNS(_XMP, "Rating"))]
    elements = [element for item in descriptions for element in _list_children(item, _XMP, "Rating")]
    values = [node.value for node in attributes] + [_get_text(element) for element in elements]
    if is_kept and any(value.strip("0. ") and not value.strip().startswith("-") for value in values):
        return
    if not values:
        elements = [_append_child(descriptions[0], _XMP, "Rating", "xmp")]
    rating = str(default_rating if is_kept else REJECTED_RATING)
    for node in attributes:
        node.value = rating
    for element in elements:
        _set_text(element, rating)


def _set_keep_keyword(descriptions: list[minidom.Element], is_kept: bool) -> None:
    if is_kept and not any(
        _list_children(item, _DUBLIN_CORE, "subject") or item.hasAttributeNS(_DUBLIN_CORE, "subject")
        for item in descriptions
    ):
        _append_child(_append_child(descriptions[0], _DUBLIN_CORE, "subject", "dc"), _RDF, "Bag")
    arrays = [
        array
        for description in descriptions
        for namespace, name in ((_DUBLIN_CORE, "subject"), *_HIERARCHICAL_KEYWORDS)
        for element in _list_children(description, namespace, name)
        for array in _list_children(element, _RDF, "Bag") + _list_children(element, _RDF, "Seq")
    ]
    for array in arrays:
        items = [item for item in _list_children(array, _RDF, "li") if _get_text(item) == KEEP_KEYWORD]
        if not is_kept:
            for item in items:
                array.removeChild(item)
        elif not items:
            _set_text(_append_child(array, _RDF, "li"), KEEP_KEYWORD)


def _list_children(parent: minidom.Element, namespace: str, name: str) -> list[minidom.Element]:
    elements = (node for node in parent.childNodes if isinstance(node, minidom.Element))
    return [element for element in elements if (element.namespaceURI, element.localName) == (namespace, name)]


def _append_child(parent: minidom.Element, namespace: str, name: str, prefix: str = "rdf") -> minidom.Element:
    """Append an element that declares its own `prefix`, unless that is the parent's."""
    element = minidom.Document().createElementNS(namespace, f"{prefix}:{name}")
    if (parent.prefix, parent.namespaceURI) != (prefix, namespace):
        element.setAttribute(f"xmlns:{prefix}", namespace)
    parent.appendChild(element)
    return element


def _get_text(element: minidom.Element) -> str:
    return "".join(node.data for node in element.childNodes if isinstance(node, minidom.Text)).strip()


def _set_text(element: minidom.Element, text: str) -> None:
    for node in list(element.childNodes):
        element.removeChild(node)
    element.appendChild(minidom.Document().createTextNode(text))
