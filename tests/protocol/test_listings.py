def test_a_tool_that_cannot_be_described_does_not_take_the_list_with_it(server, mcp_client, caplog):
    def broken(order: "Missing"): ...  # noqa: F821

    server.tool(broken)
    server.tool(lambda: 1, name="fine")
    assert list(mcp_client.tools()) == ["fine"]
    assert "Describing the tool 'broken' failed" in caplog.text


def test_a_large_list_arrives_whole(server, mcp_client):
    for number in range(30):
        server.tool(lambda: 1, name=f"tool_{number}", description="a\0b" * 1000)
    first = mcp_client.tools()
    assert [tool["description"] for tool in first.values()] == ["a\0b" * 1000] * 30
    assert mcp_client.tools() == first
