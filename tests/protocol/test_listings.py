def test_a_tool_that_cannot_be_described_does_not_take_the_list_with_it(server, mcp_client, caplog):
    def broken(order: "Missing"): ...  # noqa: F821

    server.tool(broken)
    server.tool(lambda: 1, name="fine")
    assert list(mcp_client.tools()) == ["fine"]
    assert "Describing the tool 'broken' failed" in caplog.text
