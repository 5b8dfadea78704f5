"""Fills Jinja templates in Jinja's sandbox."""

import re
import traceback
from typing import Any

from jinja2 import StrictUndefined, TemplateNotFound, TemplateSyntaxError, UndefinedError
from jinja2.exceptions import SecurityError
from jinja2.loaders import DictLoader
from jinja2.sandbox import SandboxedEnvironment

from skillyard import SkillLimitError, SkillPermissionError, SkillValidationError, did_you_mean

from .markup import ContextGuard

# Neither "Ada <ada@example.org>" nor "<{{ address }}>" makes a text HTML.
_MARKUP = re.compile(
    r"<(?:!doctype|\?xml|/[a-z]|[a-z][\w:-]*\s[^<>]*=|(?:br|hr|p|li|h\d|div|td|b)\s*/?>)", re.I
)
_TEMPLATE_FILES = ("<template>", "<unknown>")


class _Missing(StrictUndefined):
    __slots__ = ()
    __repr__ = StrictUndefined._fail_with_undefined_error  # Or a list that holds one would print it.


class _Environment(SandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """In JSON data, `order.items` means the key, where there is one, and not the method."""
        return (
            obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)
        )


def holds_markup(template: str) -> bool:
    return bool(_MARKUP.search(template))


def render(template: str, variables: dict[str, Any], html: bool) -> str:
    environment = _Environment(
        autoescape=html,
        undefined=_Missing,
        finalize=_printable,
        keep_trailing_newline=True,
        loader=DictLoader({}),
        extensions=["jinja2.ext.loopcontrols", *([ContextGuard] if html else [])],
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "default": repr}
    try:
        return environment.from_string(template).render(variables)
    except MemoryError:
        raise
    except TemplateSyntaxError as error:
        raise SkillValidationError(f"Line {error.lineno} of the template: {error.message}") from None
    except RecursionError:
        raise SkillLimitError("The template nests too deeply. Look for a macro that calls itself.") from None
    except SecurityError as error:
        raise SkillPermissionError(f"{_place(error)}: {error} Use only the variables' values.") from None
    except TemplateNotFound as error:
        raise SkillValidationError(
            f"{_place(error)} loads {error.name!r}. Put that text in its place."
        ) from None
    except UndefinedError as error:
        name = re.match(r"'(\w+)' is undefined", str(error))
        hint = did_you_mean(name[1], variables) if name else ""
        raise SkillValidationError(
            f"{_place(error)}: {error}.{hint} Give it in variables, or write NAME | default('')."
        ) from None
    except Exception as error:
        raise SkillValidationError(f"{_place(error)}: {str(error).rstrip('.')}.") from None


def _printable(value: Any) -> Any:
    if callable(value) and not isinstance(value, _Missing):
        raise UndefinedError(f"{getattr(value, '__name__', 'the name')!r} is a function here, and no value")
    return "" if value is None else value


def _place(error: Exception) -> str:
    lines = [
        each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename in _TEMPLATE_FILES
    ]
    return f"Line {lines[-1]} of the template" if lines else "The template"
