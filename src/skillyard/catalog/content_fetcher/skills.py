"""Fetching as a skill."""

from typing import Any

from skillyard import Context, OutputPath, skill

_TEXT, _NUMBER = {"type": "string"}, {"type": "number"}


@skill(
    category="web",
    tags=["web", "network", "download", "http"],
    capabilities=["content_fetching", "file_download"],
    supported_formats=["html", "pdf", "docx", "pptx", "xlsx", "txt", "png", "jpg", "mp3", "mp4"],
    examples=[
        "Read this web page",
        "What does the article at this link say?",
        "Get the text of the PDF at this URL",
        "Download this image and tell me its size",
        "Save the podcast episode at this address",
    ],
    output_schema={
        "type": "object",
        "properties": {
            **dict.fromkeys(("url", "content_type", "text", "title", "format", "file", "sha256"), _TEXT),
            **dict.fromkeys(("bytes", "width", "height", "duration_seconds"), _NUMBER),
        },
        "required": ["url", "content_type"],
    },
    uses_cache_folder=True,
)
async def fetch(
    url: str,
    context: Context,
    markdown: bool = False,
    main_content: bool = False,
    raw: bool = False,
    destination: OutputPath | None = None,
) -> dict[str, Any]:
    """Fetch a URL. A page or document comes back as text. An image, audio or video is saved as a file.

    Args:
        url: An http or https address.
        markdown: Give Markdown, which keeps headings, links and tables.
        main_content: Of a page, give only the article, without menus and footers.
        raw: Give a page's source as it is, in place of its text.
        destination: Save the content here, whatever its type. Without it, media go to downloads/.
    """
    from skillyard.catalog.content_fetcher import fetching

    if destination:
        return await fetching.save(url, destination, context)
    return await fetching.read(url, context, markdown, main_content, raw)
