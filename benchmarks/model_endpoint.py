"""Tries the skills that need a language model against a real OpenAI-compatible server.

    llama-server -m MODEL.gguf -c 2048 --port 8080 --api-key "$MODEL_KEY"
    python benchmarks/model_endpoint.py http://127.0.0.1:8080/v1 [MODEL]

It checks the exchange, and not how well the model writes. The key, if any, is in the variable MODEL_KEY.
The case of the overlong prompt needs a context of under 50,000 tokens.
"""

import asyncio
import os
import sys

from skillyard import Runtime, SkillsConfig

GENERATE = "content-generator.generate"
CITY = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 20}, "large": {"type": "boolean"}},
    "required": ["city", "large"],
    "additionalProperties": False,
}
NEWS = (
    "The town council voted on Monday to build a footbridge over the river. The bridge will cost two million "
    "euros and open in May. Shop owners on the east bank had asked for it for ten years."
)
CASES = [
    (
        "a prompt with context",
        GENERATE,
        {"prompt": "Name the city in one word.", "context": {"city": "Oslo"}},
        "ok",
    ),
    ("JSON by a schema", GENERATE, {"prompt": "Name a city.", "json_schema": CITY}, "ok"),
    ("a reply cut short", GENERATE, {"prompt": "Tell a long story.", "max_tokens": 4}, "limit_exceeded"),
    ("an overlong prompt", GENERATE, {"prompt": "word " * 50_000}, "limit_exceeded"),
    ("a summary", "text_summarize", {"text": NEWS, "method": "abstractive", "max_sentences": 1}, "ok"),
    (
        "a translation",
        "text_translate",
        {"text": "Good morning.\n\nThank you.", "target_language": "fr"},
        "ok",
    ),
]


async def passes(endpoint, cases):
    passed = []
    async with Runtime(SkillsConfig(enable_builtin=True, model_endpoint=endpoint)) as runtime:
        for title, name, params, expected in cases:
            result = await runtime.executor.execute(name, params)
            if result.is_ok():
                outcome, said = "ok", f"{result.unwrap().output!r} {result.unwrap().metadata}"
            else:
                outcome, said = result.unwrap_err().code, result.unwrap_err().message
            passed.append(outcome == expected)
            print(f"{'pass' if passed[-1] else 'FAIL'} {title}: {outcome}: {said}", flush=True)
    return all(passed)


async def main(url, model="default"):
    endpoint = {"url": url, "model": model, "options": {"temperature": 0, "max_completion_tokens": 150}}
    if "MODEL_KEY" not in os.environ:
        return await passes(endpoint, CASES)
    refused = [("a wrong key", GENERATE, {"prompt": "Hello"}, "unavailable")]
    right = await passes(endpoint | {"key": {"env": "MODEL_KEY"}}, CASES)
    return await passes(endpoint | {"key": "not-the-key"}, refused) and right


if __name__ == "__main__":
    sys.exit(not asyncio.run(main(*sys.argv[1:])))
