"""A loopback stand-in for a chat API. Its answers have the form of those of llama.cpp's server."""

import json

from catalog.sites import reply

KEY = "sk-test/0123456789abcdef"
PATH = "/v1/chat/completions"
OVERFLOW = reply(
    {"error": {"code": 400, "message": "request exceeds the context", "type": "exceed_context_size_error"}},
    400,
)


def completion(content, finish_reason="stop", **message):
    choice = {
        "finish_reason": finish_reason,
        "index": 0,
        "message": {"role": "assistant", "content": content},
    }
    choice["message"] |= message
    usage = {"completion_tokens": 5, "prompt_tokens": 33, "total_tokens": 38}
    return reply({"choices": [choice], "model": "tiny.gguf", "object": "chat.completion", "usage": usage})


class Chat:
    def __init__(self, site):
        self.site = site
        self.settings = {"url": f"{site.url}/v1", "model": "tiny", "key": KEY}

    def answers(self, answer):
        """`answer` takes the user's message, and gives the model's words or a whole response."""

        def route(request):
            said = answer(json.loads(request.body)["messages"][-1]["content"])
            return completion(said) if isinstance(said, str) else said

        self.site.serve({PATH: route})

    def says(self, *answers):
        left = list(answers)
        self.answers(lambda _: left.pop(0) if len(left) > 1 else left[0])

    @property
    def requests(self):
        return [json.loads(request.body) for request in self.site.requests]

    @property
    def texts(self):
        return [request["messages"][-1]["content"] for request in self.requests]
