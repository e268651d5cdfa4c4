import re
from html import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mcp_app import ToolError
from mcp_app.views.html.markdown import to_markdown


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        ("<header>Site</header><p>Text</p><footer>Print</footer>", "Text"),
        ("<article><header><h2>Title</h2></header></article>", "## Title"),
        ("<p>Aside</p><div id='content'><header>Kept</header></div>", "Kept"),
        ("<a href=/c><h3>Cart</h3>2 items</a>", "[Cart 2 items](/c)"),
        ("<table><tr><th><h3>Cart</h3></table>", "| Cart |\n| --- |"),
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
        ("<ol start=3><li>a<ul><li>b</ul><li>c</ol>", "3. a\n   - b\n4. c"),
        (
            "<table><caption>T</caption><thead><tr><td>a|<tbody><tr><td>1<tfoot><tr><th>2</table>",
            "T\n\n| a\\| |\n| --- |\n| 1 |\n| 2 |",
        ),
        ("<table><tr><th>a<td>1</table>", "| | |\n| --- | --- |\n| a | 1 |"),
        ("<tr><td>1<td>2", "| | |\n| --- | --- |\n| 1 | 2 |"),
        (
            "<table><tr><th colspan=2>a<th>b<tr><td>1<td>2<td>3<tr><td colspan=99>4</table>",
            "| a |  | b |\n| --- | --- | --- |\n| 1 | 2 | 3 |\n| 4 |  |  |",
        ),
        (
            "<table><tr><th>a<tr><td><img src=/y.svg alt=True><td>1</table>",
            "| a | |\n| --- | --- |\n| True | 1 |",
        ),
        ("<div hidden><main>a</main></div>b", "b"),
        ("<body style='display:none'>a", "a"),
        ("<b> a </b><i></i>10<sup>2</sup><del>b</del>", "**a** 10^2~~b~~"),
        ("<form>a</form><form>b</form><blockquote>c<p>d</blockquote>", "a\n\nb\n\n> c\n>\n> d"),
        ("<pre>a\n  ```\n\nb</pre><code>`c</code>", "````\na\n  ```\n\nb\n````\n\n`` `c ``"),
        ("<input name=a value='![x](//b)'><img alt='[c](//d)'>", r"[a: ![x]\(//b)] [c]\(//d)"),
        ("<a href='/a) ![](//b'>c</a>", "[c](/a%29%20![]%28//b)"),
        (r"<p> # a<p>\&lt;b> [c]: //d", "\\# a\n\n" + r"\\\<b> [c]\: //d"),
        ("&gt; - # a", r"> - \# a"),
        ("", ""),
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


def test_nesting_past_the_limit_is_refused():
    with pytest.raises(ToolError, match="nests over 2000"):
        to_markdown("<ul><li>a" * 2001)
    assert to_markdown("<table>" + "<tr><td><b>a</td>" * 2001).count("**a**") == 2001


def test_long_table_without_end_tags():
    assert to_markdown("<table>" + "<tr><td>a<td>b" * 1500).count("| a | b |") == 1500


TAGS = "a b blockquote code div h2 li ol p pre table td th thead tr ul"
MARKUP = [f"<{start}{tag}>" for tag in TAGS.split() for start in ("", "/")]
MARKUP += ["<td rowspan=3 colspan=2>", "<a href=/a>", "<p style>", "<br>", " ", "\0"]
UNSEEN = [
    "<script>secret</script>",
    "<span hidden>secret</span>",
    "<template>secret</template>",
    "<!-- secret -->",
    "<input type=hidden name=csrfmiddlewaretoken value=secret>",
]


@settings(max_examples=200, derandomize=True)
@given(st.lists(st.sampled_from([*MARKUP, *UNSEEN, *["word"] * 15]), max_size=30))
def test_any_markup_keeps_its_text_and_shows_nothing_unseen(pieces):
    pieces = [f"w{n}w" if piece == "word" else piece for n, piece in enumerate(pieces)]
    text = to_markdown("".join(pieces))
    assert "secret" not in text
    assert "\0" not in text
    assert all(piece in text for piece in pieces if piece.startswith("w"))


PLACES = [
    "<p>{}",
    "<ul><li>{}",
    "<table><tr><th>a<tr><td>{}",
    "<h2>{}</h2>",
    "<p><input name=q value='{}'>",
    "<p><textarea name=q>{}</textarea>",
    "<p><select name=q><option>{}</select>",
    "<p><img alt='{}'>",
]
FORGERIES = [*"\\[]()<>!|:\n a", "[a](/b)", "![a](/b)", "<b>", "# ", "[a]: /b", "<//b>", "<a:b>"]


@settings(max_examples=300, derandomize=True)
@given(st.sampled_from(PLACES), st.lists(st.sampled_from(FORGERIES), max_size=6).map("".join))
def test_text_cannot_pose_as_a_link_a_tag_a_heading_or_a_cell(place, text):
    def structure(text):
        html = MarkdownIt().enable("table").render(to_markdown(place.format(escape(text))))
        return re.findall(r"<(?!/?(?:p|pre|code|blockquote|br)\b)/?\w+", html)

    assert structure(f"{text} end") == structure("plain")
    assert "end" in to_markdown(place.format(escape(f"{text} end")))
