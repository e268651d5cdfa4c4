// The official TypeScript client: typescript.cjs URL TOKEN MODE
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");

async function main(url, token, mode) {
  const options = { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } };
  const client = new Client({ name: "test", version: "1" }, options);
  client.setRequestHandler("elicitation/create", async () => ({ action: "accept", content: {} }));
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  const call = async (name, args) => (await client.callTool({ name, arguments: args })).content;
  const prompt = await client.getPrompt({ name: "greet", arguments: { name: "a" } });
  const seen = {
    revision: client.getNegotiatedProtocolVersion(),
    tools: (await client.listTools()).tools.map((tool) => tool.name),
    sum: (await call("add", { a: 1, b: 2 }))[0].text,
    blocks: (await call("media")).length,
    note: (await client.readResource({ uri: "notes://a" })).contents[0].text,
    prompt: prompt.messages[0].content.text,
    answer: (await call("confirm"))[0].text,
  };
  await client.close();
  console.log(JSON.stringify(seen));
}

main(...process.argv.slice(2));
