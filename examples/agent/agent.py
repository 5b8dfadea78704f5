"""An agent with Skillyard's built-in skills, on any OpenAI-compatible endpoint.

pip install openai
OPENAI_BASE_URL=http://127.0.0.1:8080/v1 OPENAI_API_KEY=none python agent.py --model NAME "What is 17 * 23?"
"""

import argparse
import asyncio
import sys

from openai import AsyncOpenAI, OpenAIError

from skillyard import Runtime, SkillsConfig
from skillyard.providers import ModelTools


async def run(options: argparse.Namespace) -> str | None:
    config = SkillsConfig(enable_builtin=True, builtin_skills=options.builtin, skill_paths=options.skills)
    async with AsyncOpenAI() as client, Runtime(config) as runtime:
        tools = ModelTools(runtime, "openai", images=options.images)
        messages = [{"role": "user", "content": options.task}]
        for _ in range(options.max_turns):
            reply = await client.chat.completions.create(
                model=options.model, messages=messages, tools=tools.schemas()
            )
            message = reply.choices[0].message
            if not message.tool_calls:
                return message.content or ""
            for call in message.tool_calls:
                print(f"> {call.function.name} {call.function.arguments}", file=sys.stderr)
            messages += [message.model_dump(exclude_none=True), *await tools.respond(message)]
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description="Give a model a task, and skills to do it with.")
    parser.add_argument("task")
    parser.add_argument("--model", required=True)
    parser.add_argument("--skills", action="append", default=[], metavar="DIR", help="a folder of packs")
    parser.add_argument("--builtin", action="append", metavar="NAME", help="load only these built-ins")
    parser.add_argument("--images", action="store_true", help="the model can see images")
    parser.add_argument("--max-turns", type=int, default=10)
    options = parser.parse_args()
    try:
        answer = asyncio.run(run(options))
    except (OpenAIError, ValueError) as error:
        sys.exit(str(error))
    if answer is None:
        sys.exit(f"The model gave no answer in {options.max_turns} turns. Raise --max-turns.")
    print(answer)


if __name__ == "__main__":
    main()
