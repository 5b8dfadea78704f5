"""Templates and prompts as skills."""

from typing import Any, Literal

from skillyard import Context, InputPath, OutputPath, SkillValidationError, skill, skill_param

_MARKUP_SUFFIXES = {".html", ".htm", ".xhtml", ".xml", ".svg"}


@skill(
    tags=["text", "template", "jinja", "generation"],
    capabilities=["content_generation", "template_rendering"],
    examples=[
        "Fill in this letter template with the customer's name and order",
        "Render a Jinja template with these variables",
        "Make an HTML page from this template and data",
        "Do a mail merge for these recipients",
    ],
)
def render_template(
    call: Context,
    template: str | None = None,
    variables: dict[str, Any] | None = None,
    template_path: InputPath | None = None,
    output_format: Literal["auto", "text", "html"] = "auto",
    output_path: OutputPath | None = None,
) -> str:
    """Fill a Jinja template with values, to make a letter, an email, a report or a page. Needs no model.

    Args:
        template: The template, such as "Dear {{ name }}". A variable that is missing is an error.
        variables: The values, by name.
        template_path: A file that holds the template, in place of `template`.
        output_format: With html, values are escaped. auto chooses it for a template or file of HTML or XML.
        output_path: A file for the result. The output is then its path.
    """
    from skillyard.catalog.content_generator.templates import holds_markup, render
    from skillyard.toolkit.documents.reader import read_text

    if template_path and template is None:
        template = read_text(template_path).text
    elif template_path or template is None:
        raise SkillValidationError("Give either template or template_path.")
    if output_format == "auto":
        suffixes = {each.lower() for path in (template_path, output_path) if path for each in path.suffixes}
        output_format = "html" if suffixes & _MARKUP_SUFFIXES or holds_markup(template) else "text"
    text = render(template, variables or {}, html=output_format == "html")
    call.metadata.update(method="template", format=output_format)
    if not output_path:
        return text
    output_path.write_bytes(text.encode())
    return str(output_path)


@skill(
    tags=["text", "prompt", "llm", "writing", "generation"],
    capabilities=["content_generation", "text_generation"],
    examples=[
        "Write a product description from these notes",
        "Draft an email to the customer about the delay",
        "Ask the language model for JSON that follows this schema",
        "Compose a blog post about this topic",
    ],
    read_only=True,
    output_schema={"description": "The text, or with json_schema a value that fits it."},
)
@skill_param("prompt", minLength=1)
@skill_param("max_tokens", anyOf=[{"type": "integer", "minimum": 1}, {"type": "null"}])
@skill_param("temperature", anyOf=[{"type": "number", "minimum": 0, "maximum": 2}, {"type": "null"}])
async def generate(
    prompt: str,
    call: Context,
    context: Any = None,
    instructions: str | None = None,
    json_schema: dict[str, Any] | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
) -> Any:
    """Write text, or JSON that fits a schema, from a prompt and context, with the configured language model.

    Args:
        prompt: What to write.
        context: Text or JSON data for the model to draw on.
        instructions: The system prompt, such as a role or a tone.
        json_schema: A JSON Schema. The output is then a value that was checked against it.
        max_tokens: The most tokens to pay for. A reply that needs more is an error, and is not cut.
        temperature: From 0 for the likeliest words to 2 for the most varied.
    """
    from skillyard.catalog.content_generator.prompts import ask_for_json, with_context
    from skillyard.catalog.shared.language.endpoint import Endpoint

    stated = {"max_tokens": max_tokens, "temperature": temperature}
    options = {name: value for name, value in stated.items() if value is not None}
    request = with_context(prompt, context)
    async with Endpoint(call) as endpoint:
        if json_schema is None:
            output = await endpoint.ask(instructions, request, **options)
        else:
            output = await ask_for_json(endpoint, instructions, request, json_schema, options)
    call.metadata.update(method="endpoint", **endpoint.account)
    return output
