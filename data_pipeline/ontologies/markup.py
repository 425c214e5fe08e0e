"""Makes an XML document plain for the RDF and OWL parsers, which know little of XML's options."""

import io
import xml.sax
from xml.sax import expatreader, saxutils

from lqac_data import text
from lqac_jax import errors, storage


def read(path: storage.PathLike) -> str:
    """The document as text, with its entities expanded. External ones are refused, never opened.

    Expat also refuses entities that expand out of all proportion.
    """
    with text.opened(path) as stream:
        data = stream.read()
    if b"<!ENTITY" not in data and (data.isascii() or b"utf-8" in data[:100].lower()):
        return text.decode(data, path)
    plain = io.StringIO()
    parser = _Parser()
    parser.setContentHandler(saxutils.XMLGenerator(plain, "utf-8", short_empty_elements=True))
    try:
        parser.parse(io.BytesIO(data))
    except xml.sax.SAXParseException as error:
        place = f"{path}, line {error.getLineNumber()}"
        raise errors.InputError(f"{place}: cannot read the XML: {error.getMessage()}.") from None
    return plain.getvalue()


class _Parser(expatreader.ExpatParser):
    def external_entity_ref(self, context: str | None, *_: str | None) -> int:  # type: ignore[override]
        return int(context is None)  # An external DTD is passed over; anything else is an error.
