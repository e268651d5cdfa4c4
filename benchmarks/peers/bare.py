"""The least that an ASGI app can do and still answer: the web server's own ceiling."""

import json

SCHEMA = {
    "type": "object",
    "properties": {
        "query": {"type": "string"},
        "limit": {"type": "integer", "default": 10},
        "exact": {"type": "boolean", "default": False},
    },
    "required": ["query"],
}
DESCRIPTION = "Search one of the company's systems, and return the best matches as text."
TOOLS = [
    {"name": f"search_{number:04}", "description": DESCRIPTION, "inputSchema": SCHEMA}
    for number in range(50)
]
LISTING = json.dumps({"tools": TOOLS}, separators=(",", ":")).encode()
SUM = rb'{"content":[{"type":"text","text":"{\"sum\":%d}"}],"structuredContent":{"sum":%d}}'


async def application(scope, receive, send):
    message = json.loads((await receive())["body"])
    if message["method"] == "tools/list":
        result = LISTING
    else:
        total = sum(message["params"]["arguments"].values())
        result = SUM % (total, total)
    body = b'{"jsonrpc":"2.0","id":%d,"result":%b}' % (message["id"], result)
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})
