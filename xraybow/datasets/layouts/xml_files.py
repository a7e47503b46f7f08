"""XML in the encoding that it declares, with no entities."""

from pathlib import Path
from typing import Any

from lxml import etree

from xraybow.core.errors import InputError, reading

Element = Any
"""An element of lxml's."""


def parse(path: Path) -> Element:
    """The root element, with every tag in lower case and without its namespace."""
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    with reading(path):
        content = path.read_bytes().lstrip()
        if b"<!ENTITY" in content:
            raise InputError("XML that defines entities is refused")
        try:
            root = etree.fromstring(content, parser)
        except etree.XMLSyntaxError as error:
            raise InputError(f"not valid XML: {error.msg}") from None
    for element in root.iter(etree.Element):
        if (tag := element.tag.rpartition("}")[2].lower()) != element.tag:
            element.tag = tag
    return root
