"""A web service for the end-to-end tests: `shop.py RECORDER_MODULE PROVIDER_URL`.

It asks the provider's real client which tool to call, calls it, and asks again for the reply.
"""

import importlib
import socket
import sys

recorder = importlib.import_module(sys.argv[1])
recorder.instrument()

import anthropic  # noqa: E402
import openai  # noqa: E402
import uvicorn  # noqa: E402
from fastapi import FastAPI, Request  # noqa: E402

access = {"base_url": sys.argv[2], "api_key": "unused", "max_retries": 0}
gpt, claude = openai.OpenAI(**access), anthropic.AsyncAnthropic(**access)
app = FastAPI()


@recorder.tool
def get_order(order_id):
    return f"{order_id} has shipped"


@app.post("/openai")
def with_openai(body: dict, request: Request):
    def say(text):
        messages = [{"role": "user", "content": text}]
        return (
            gpt.chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message
        )

    with recorder.capture(request.headers) as run:
        order_id = say(body["message"]).tool_calls[0].function.arguments.strip('"')
        reply = say(get_order(order_id)).content
    return run.attach({"reply": reply})


@app.post("/anthropic")
async def with_anthropic(body: dict, request: Request):
    async def say(text):
        messages = [{"role": "user", "content": text}]
        said = await claude.messages.create(
            model="claude-sonnet-4-6", messages=messages, max_tokens=9
        )
        return said.content[0]

    async with recorder.capture(request.headers) as run:
        asked = await say(body["message"])
        reply = (await say(get_order(**asked.input))).text
    return run.attach({"reply": reply})


listening = socket.create_server(("127.0.0.1", 0))
print(listening.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listening])
