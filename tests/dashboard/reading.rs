//! That the page can be read: its graph, a narrow screen, the keyboard, and its colours.

use crate::browser::Browser;
use crate::support::{serve, watched};
use millstream::prelude::*;

/// The lowest contrast of any badge with its own background.
const LOWEST_CONTRAST: &str = "{
    const pen = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
    const luminance = colour => {
        pen.fillStyle = colour;
        pen.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(value => ((value / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    for (const tone of ['good', 'warning', 'bad', 'info', 'limit', 'past']) {
        document.body.append(Object.assign(document.createElement('b'), { className: `badge ${tone}` }));
    }
    Math.min(...[...document.querySelectorAll('.badge')].map(getComputedStyle).map(style => {
        const ratio = luminance(style.color) / luminance(style.backgroundColor);
        return Math.max(ratio, 1 / ratio);
    }))
}";

#[test]
fn branches_a_loop_and_the_source_that_holds_the_watermark_are_drawn() {
    const YEAR_2013: Timestamp = 1_357_000_000_000;
    let flights = |start: Timestamp| iter((start..i64::MAX).step_by(60_000)).watermarks(|time| *time, monotonous());
    let job = stream!({
        let early = source(flights(YEAR_2013)).name("early");
        let all = source(flights(YEAR_2013 + days(300).as_millis())).name("later").union(early);
        all.map(|time| time + 1).sink(for_each(drop));
        all.filter(|time| time % 2 == 0).sink(for_each(drop));
        all.sink(for_each(drop));
        source(iter(0..5u64))
            .iterate(rounds(3), stream!(|numbers: Stream<u64>| { numbers.map(|n| n + 1) }))
            .sink(for_each(drop));
    });
    let mut options = watched(1);
    options.max_rate = Some(200);
    let (_running, address) = serve(&job, options);
    let mut page = Browser::open(address);
    page.find(".stage.warning[title$='holds the watermark']", "early");
    page.find(".route", "next round");
    assert_eq!(page.texts(".task .head").iter().filter(|head| head.contains(" branch")).count(), 3);
    page.find(".tile", "Event time2013-01-");
    page.find("#lag-title", "Event time");
    page.find("#lag .legend time", " UTC");
    page.find("#splits .hint", "2 of 2.");
    assert_eq!(page.texts("svg[role=img][aria-label*='early']").len(), 2);
    page.photograph("branches");

    for scheme in ["dark", "light"] {
        page.use_scheme(scheme);
        let contrast = page.evaluate(LOWEST_CONTRAST).as_f64().unwrap();
        assert!(contrast >= 4.5, "{scheme}: {contrast}");
    }

    page.evaluate("document.querySelector('.task[data-task=\"2\"]').click()");
    page.find("#subtasks", "Task 2");
    page.evaluate("document.getElementById('subtasks').id = 'old'; document.body.remove(); location.reload()");
    page.find("#subtasks", "Task 2");
    page.evaluate("document.getElementById('close').click()");
    assert!(page.texts("#subtasks").is_empty());

    page.resize(360, 640);
    let script = "dispatchEvent(new Event('resize'));
        const table = document.querySelector('#stages .scroll');
        table.scrollLeft = 200;
        [table.scrollLeft > 0, table.querySelector('td').getBoundingClientRect().left > 0,
            document.documentElement.scrollWidth <= 360, document.querySelector('.canvas').style.transform]";
    assert_eq!(page.evaluate(script), serde_json::json!([true, true, true, "scale(1)"]));
}
