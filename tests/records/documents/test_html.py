import pytest

PAGES = {
    "<h2>Fees<a class=headerlink href=#f>¶</a></h2><ul><li>a_b * 2<ol start=3><li>c</ol></ul>": (
        "## Fees\n\n- a_b * 2\n  3. c"
    ),
    '<p>See <a href="u">the\n<b>big</b></a> <em>map</em><img alt=x src=m.png>.': "See the big map.",
    "<p>10<sup>6</sup> or 10<sup>−3</sup> m<sup>2</sup> on the 1<sup>st</sup>": (
        "10^6 or 10^−3 m^2 on the 1st"
    ),
    '<p>It has 10<sup><a href="#n">6</a></sup> cells': "It has 10 [6] cells",
    "<header>Top</header><main>Run <code>x</code><pre>a\n\n\n  b</pre></main>": (
        "Top\n\nRun `x`\n\n```\na\n\n  b\n```"
    ),
    "<p><b>Not allowed</b><dl><dt>Dogs<dd>On leads</dl>": "**Not allowed**\n\nDogs:\n\n- On leads",
    "<table><tr><td><td><p>2024<tr><td>Rent | bills<td>$5</table>": (
        "|  | 2024 |\n| --- | --- |\n| Rent ∣ bills | $5 |"
    ),
    "<table><caption>Sales</caption><tr><th rowspan=2>Town<th colspan=2>2024<tr><th>Q1<th>Q2"
    "<tr><td rowspan=2>Oslo<td colspan=2>3<tr><td>4<td>5<tr><th colspan=3>Closed"
    "<tr><td>Bern<td>6<td>7</table>": (
        "Sales\n\n| Town | 2024 Q1 | 2024 Q2 |\n| --- | --- | --- |\n| Oslo | 3 | 3 |\n"
        "| Oslo | 4 | 5 |\n\nClosed:\n\n| Town | 2024 Q1 | 2024 Q2 |\n| --- | --- | --- |\n"
        "| Bern | 6 | 7 |"
    ),
    "<table><tr><th>Plan<th>A<th>B<th>C<th>D<tr><td>SSO<td><i class='fa fa-check'></i>"
    "<td><svg class='icon-x'></svg><td><img alt=Yes><td><input type=checkbox></table>": (
        "| Plan | A | B | C | D |\n| --- | --- | --- | --- | --- |\n| SSO | ✓ | ✗ | Yes | no |"
    ),
    "<table><tr><th>Built<td>1901<tr><th>Height<td>12 m</table>": "- Built: 1901\n- Height: 12 m",
    "<table><tr><td>Menu<td><h1>Tower</h1><p>It is red.</table>": "Menu\n\n# Tower\n\nIt is red.",
    "<div role=table><div role=row><span role=columnheader>Plan</span><span role=columnheader>Seats"
    "</span></div><div role=row><span role=cell>3</span><span role=cell>5</span></div></div>": (
        "| Plan | Seats |\n| --- | --- |\n| 3 | 5 |"
    ),
    "<table><tr><td>Town<td>Cases per 1,000<tr><td>Oslo<td>5</table>": (
        "| Town | Cases per 1,000 |\n| --- | --- |\n| Oslo | 5 |"
    ),
    "<table><tr><th>Age<th>A<th>B<tr><td>Men<td><td><tr><td>Old<td>1<td>2<tr><td>Women<td><td>"
    "<tr><td>Old<td>3<td>4</table>": (
        "Men:\n\n| Age | A | B |\n| --- | --- | --- |\n| Old | 1 | 2 |\n\n"
        "Women:\n\n| Age | A | B |\n| --- | --- | --- |\n| Old | 3 | 4 |"
    ),
    "<p>Soft&shy;ware <math><mn>2</mn></math><span class=katex-html>2</span> and "
    "<span style=display:none><math><mi>E</mi></math></span><img alt=E>": "Software 2 and E",
    "<math><mfrac><mn>1</mn><mn>2</mn></mfrac><msup><mi>v</mi><mn>2</mn></msup><mi>A</mi></math>": (
        "(1/2)v^2 A"
    ),
    "<font>" * 600 + "Deep.": "Deep.",
    "<p>1<sup>1</sup>/<sub>2</sub> <select><option>A<option selected>B</select>": "1 1/2 B",
    "<p>Extras:<p><input type=checkbox checked> Piano<p><input type=checkbox> Harp": (
        "Extras:\n\n- Piano: yes\n\n- Harp: no"
    ),
    "<p>Parking needed? ☐ Yes ☒ No<p>Meal: Fish ☐ Beef ☒": (
        "Parking needed: No\n\n- Meal: Fish: no; Beef: yes"
    ),
    "<table><tr><td>☐<td>Piano<tr><td>☒<td>Harp</table>": "- Piano: no\n- Harp: yes",
    "<p>It is <math><semantics><mrow><mn>2</mn><mo>×</mo><msup><mn>10</mn><mn>6</mn></msup></mrow>"
    "<annotation>2e6</annotation></semantics></math>.": "It is 2×10^6.",
    "<table><tr><th colspan=60000>Fees<tr><th>A<th>B<tr><td>1<td>2</table>": (
        "Fees\n\n| A | B |\n| --- | --- |\n| 1 | 2 |"
    ),
}


@pytest.mark.parametrize("page", PAGES, ids=range(len(PAGES)))
def test_a_page_keeps_its_structure(read, page):
    assert read("a.html", page).text == PAGES[page]


@pytest.mark.parametrize(
    ("unseen", "counted"),
    [
        ("<p style='color:red; DISPLAY : none !important'>Old <b hidden>x</b></p>", "hidden"),
        ("<div style=visibility:hidden><p>Old</div>", "hidden"),
        ("<style>main .old, #x {display:none}</style><main><p class='a old'>Old</main>", "hidden"),
        ("<p class=d-none>Old", "hidden"),
        ("<span style='font-size:0px'>Old</span>", "hidden"),
        ("<dialog>Old</dialog>", "hidden"),
        ("<del><p>Old<p>older</p></del>", "struck-out"),
        ("<style>.was {text-decoration: line-through}</style><p class=was>Old", "struck-out"),
    ],
)
def test_what_is_unseen_is_counted_and_no_evidence(read, unseen, counted):
    page = read("a.html", f"<p>New</p>{unseen}")
    assert page.text == "New"
    assert f"left out 1 {counted} passage." in page.notes


@pytest.mark.parametrize(
    "seen",
    [
        "<style>p {display:none} p.on {display:block}</style><p class=on>New",
        "<style>@media print {p {display:none}}</style><p>New",
        "<style media=print>p {display:none}</style><p>New",
        "<style>body {display:none} } p {{ </style><p>New",
        "<p class='hidden md:block'>New",
        "<div style=font-size:0><p style=font-size:12px>New</div>",
    ],
)
def test_what_a_browser_shows_is_kept(read, seen):
    page = read("a.html", seen)
    assert (page.text, page.notes) == ("New", "")


def test_a_struck_cell_keeps_its_column(read):
    table = "<table><tr><th>Plan<th>Was<th>Now<tr><td>Pro<td style=text-decoration:line-through>9"
    assert read("a.html", f"{table}<td>7").units == ["Plan: Pro; Now: 7."]


@pytest.mark.parametrize(
    "icon",
    ["<img src=not-check.png>", "<img src=check.png alt=check.png>", "<i class='icon-no-check'>"],
)
def test_a_name_is_no_tick(read, icon):
    table = f"<table><tr><th>Plan<th>SSO<tr><td>Pro<td><span class=no-wrap>{icon}</span></table>"
    assert read("a.html", table).units == ["Plan: Pro."]
