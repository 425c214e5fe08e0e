"""Makes an XML document plain for the RDF and OWL parsers, which know little of XML's options."""

import io
import re
import xml.sax
from xml.parsers import expat
from xml.sax import expatreader, saxutils

from lqac_data import text
from lqac_jax import errors, storage

_OTHER_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["'](?!utf-8)""", re.IGNORECASE)


def read(path: storage.PathLike) -> str:
    """The document as text, with its entities expanded. External ones are refused, never opened.

    Expat also refuses entities that expand out of all proportion, and a file that was cut short,
    which pyoxigraph would accept.
    """
    with text.opened(path) as stream:
        data = stream.read()
    try:
        if b"<!ENTITY" not in data and not _OTHER_ENCODING.match(data):
            expat.ParserCreate().Parse(data, True)
            return data.decode()
        plain, parser = io.StringIO(), _Parser()
        parser.setContentHandler(saxutils.XMLGenerator(plain, "utf-8", short_empty_elements=True))
        parser.parse(io.BytesIO(data))
        return plain.getvalue()
    except expat.ExpatError as error:
        line, reason = error.lineno, expat.ErrorString(error.code)
    except xml.sax.SAXParseException as error:
        line, reason = error.getLineNumber() or 1, error.getMessage()
    except (LookupError, ValueError) as error:
        line, reason = 1, f"{error}; save it as UTF-8"
    raise errors.InputError(f"{path}, line {line}: the XML is broken or cut short ({reason}).")


class _Parser(expatreader.ExpatParser):
    def external_entity_ref(self, context: str | None, *_: str | None) -> int:
        return int(context is None)  # An external DTD is passed over; anything else is an error.
