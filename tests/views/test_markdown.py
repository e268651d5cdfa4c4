import pytest

from mcp_app.views.markdown import to_markdown


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        ("<header>Site</header><p>Text</p><footer>Print</footer>", "Text"),
        ("<article><header><h2>Title</h2></header></article>", "## Title"),
        ("<p>Aside</p><div id='content'><header>Kept</header></div>", "Kept"),
        ("<main></main><p>Outside</p>", "Outside"),
        ("a<script>b</script><style>c</style><!-- d --><p hidden>e</p>", "a"),
        ("a<div style='display: none'>b</div><ul class='navbar'><li>c</ul>", "a"),
        ("<input type=HIDDEN name=token value=x><input type=password name=p value=y>", "[p]"),
        ("<input name=q value=lamp><input type=checkbox name=a checked>", "[q: lamp]  [a: (on)]"),
        ("<a href='javascript:go()'>a</a> <a href='/b' title='t'>b</a>", "a [b](/b)"),
        ("<img src='data:image/png;base64,AAAA' alt='Chart'><img src='/x.png'>", "Chart"),
        ("<nav><ul class='pagination'><li><a href='/2'>2</a></ul></nav>", "- [2](/2)"),
        ("<p>snake_case &amp; 2 * 3</p>", "snake_case & 2 * 3"),
        ("<p># [a](/b) &lt;i&gt; #1 &lt; 2</p>", r"\# [a]\(/b) \<i> #1 < 2"),
        (
            "<table><tr><th>a<th>b<tr><td rowspan=2>1<td>2<tr><td>3<tr><td hidden>4<td>5</table>",
            "| a | b |\n| --- | --- |\n| 1 | 2 |\n| 1 | 3 |\n|  | 5 |",
        ),
        ("<ol start=3><li>a<ul><li>b</ul><li>c</ol>", "3. a\n  - b\n4. c"),
        (
            "<table><caption>T</caption><thead><tr><td>a|<tbody><tr><td>1<tfoot><tr><th>2</table>",
            "T\n\n| a\\| |\n| --- |\n| 1 |\n| 2 |",
        ),
        ("<table><tr><th>a<td>1</table>", "| | |\n| --- | --- |\n| a | 1 |"),
        ("<ul><li>a<li>b</ul><p>c<p>d", "- a\n- b\n\nc\n\nd"),
        (
            "<table><tr><th>a<th>b<tr><td>1<br>2<td>3</table>",
            "| a | b |\n| --- | --- |\n| 1 2 | 3 |",
        ),
    ],
)
def test_page_becomes_what_a_reader_sees(html, markdown):
    assert to_markdown(html) == markdown


def test_long_select_is_cut_but_keeps_its_selection():
    options = "".join(f"<option{' selected' * (n == 99)}>{n}</option>" for n in range(100))
    assert to_markdown(f"<select name=n>{options}</select>").endswith(
        "49, 99 (selected), and 49 more]"
    )


def test_endlessly_nested_page_keeps_its_text():
    assert to_markdown("<b>a" * 1500).count("a") == 1500


def test_long_table_without_end_tags():
    assert to_markdown("<table>" + "<tr><td>a<td>b" * 1500).count("| a | b |") == 1500
