"""Draws each engine's throughput as a share of the fastest in its cell."""

ENGINES = {"timely": ("Timely", "#8fa6bd"), "renoir": ("Renoir", "#b9c7a5"), "flink": ("Flink", "#d9b38c"),
           "millstream": ("millstream", "#0b62a4")}
BAR, GAP, LEFT, TOP, LENGTH, COLUMN = 9, 12, 86, 62, 250, 320


def text(x, y, words, more=""):
    return f'<text x="{x:.0f}" y="{y:.0f}" {more}>{words}</text>'


def draw(cells, rates):
    queries, workers = (list(dict.fromkeys(cell[part] for cell in cells)) for part in (0, 1))
    group = len(ENGINES) * BAR + GAP
    width, height = LEFT + len(workers) * COLUMN, TOP + len(queries) * group
    shapes = [f'<rect width="{width}" height="{height}" fill="white"/>']
    for place, (name, colour) in enumerate(ENGINES.values()):
        x = LEFT + 110 * place
        shapes += [f'<rect x="{x}" y="10" width="12" height="12" fill="{colour}"/>', text(x + 17, 21, name)]
    for column, count in enumerate(workers):
        left = LEFT + column * COLUMN
        shapes.append(text(left, TOP - 12, f"Parallelism {count}, million events a second", 'font-weight="bold"'))
        for row, query in enumerate(queries):
            top, fastest = TOP + row * group, max(rates[query, count, engine] for engine in ENGINES)
            if column == 0:
                shapes.append(text(LEFT - 10, top + 2.5 * BAR, query, 'text-anchor="end"'))
            for place, (engine, (_, colour)) in enumerate(ENGINES.items()):
                rate, y = rates[query, count, engine], top + place * BAR
                length = LENGTH * rate / fastest
                shapes.append(f'<rect x="{left}" y="{y}" width="{length:.0f}" height="{BAR - 1}" fill="{colour}"/>')
                shapes.append(text(left + length + 4, y + BAR - 1, f"{rate:.{0 if rate >= 10 else 1}f}", 'font-size="9"'))
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13">'
    return "\n".join([head, *shapes, "</svg>\n"])
