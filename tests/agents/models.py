"""A scripted model behind each maker's API, which notes what its client hands it."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        events = self.server.answer(request)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *arguments):
        pass


class Model(ThreadingHTTPServer):
    """``script`` is given the results so far, and returns a tool and its arguments, or None."""

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.offered, self.loaded, self.results = script, "", [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def full_name(self, tool):
        return re.search(rf"\w+_{tool}\b", self.offered)[0]


class Claude(Model):
    """It is shown only the names of most tools, so it first asks for their definitions."""

    def answer(self, request):
        names = sorted(set(re.findall(r"mcp__django__\w+", json.dumps(request))))
        results = list(self.results_in(request))
        if not results:
            self.loaded = [tool["name"] for tool in request.get("tools", [])]
            search = "ToolSearch", {"query": f"select:{','.join(names)}"}
            return self.reply(search if names else None, "search")
        self.offered, self.results = " ".join(names), results[1:]
        call = self.script(self.results)
        return self.reply(call and (self.full_name(call[0]), call[1]), f"call_{len(results)}")

    def results_in(self, request):
        for message in request["messages"]:
            for block in message["content"] if isinstance(message["content"], list) else ():
                if block["type"] == "tool_result":
                    content = block["content"]
                    yield content if isinstance(content, str) else content[0].get("text")

    def reply(self, call, call_id):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        if call:
            block = {"type": "tool_use", "id": call_id, "name": call[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "usage": usage}
        reason = "tool_use" if call else "end_turn"
        return [
            {"type": "message_start", "message": message | {"model": "scripted", "content": []}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"},
        ]


class Codex(Model):
    """It calls tools from a script, and sees what that prints. The first lists the tools."""

    def answer(self, request):
        outputs = [i["output"] for i in request["input"] if i["type"] == "custom_tool_call_output"]
        printed = [text if isinstance(text, str) else text[-1]["text"] for text in outputs]
        code, call_id = "text(ALL_TOOLS.map(tool => tool.name))", f"call_{len(printed)}"
        if printed:
            self.offered, *self.results = printed
            code = self.spell(self.script(self.results))
        item = {"type": "custom_tool_call", "call_id": call_id, "name": "exec", "input": code}
        if not code:
            text = [{"type": "output_text", "text": "Done."}]
            item = {"type": "message", "role": "assistant", "content": text}
        return [
            {"type": "response.created", "response": {"id": call_id}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": call_id}},
        ]

    def spell(self, call):
        if call:
            result = f"await tools.{self.full_name(call[0])}({json.dumps(call[1])})"
            return f"const result = {result}; text(result.structuredContent ?? result);"


class Gemini(Model):
    def answer(self, request):
        self.offered = json.dumps(request["tools"])
        parts = [part for content in request["contents"] for part in content["parts"]]
        responses = [p["functionResponse"]["response"] for p in parts if "functionResponse" in p]
        self.results = [response.get("output") or json.dumps(response) for response in responses]
        part = {"text": "Done."}
        if call := self.script(self.results):
            part = {"functionCall": {"name": self.full_name(call[0]), "args": call[1]}}
        content = {"role": "model", "parts": [part]}
        return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]
