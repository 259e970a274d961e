//! A bar chart of our ratios to a peer, as SVG.

/// Colours that stay apart for every kind of colour vision.
const COLOURS: [&str; 4] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7"];
const WIDTH: f64 = 760.0;
const LEFT: f64 = 250.0;
const TOP: f64 = 64.0;
const BAR: f64 = 14.0;

/// One bar for each model.
pub struct Series {
    pub name: String,
    pub ratios: Vec<(String, f64)>,
}

/// A group of bars for each model of the first series, with a line where we equal the peer.
pub fn svg(title: &str, series: &[Series]) -> String {
    let models = series.first().map_or(&[][..], |first| &first.ratios);
    let ratios = series.iter().flat_map(|each| &each.ratios).map(|(_, ratio)| *ratio);
    let unit = (WIDTH - LEFT - 50.0) / ratios.fold(1.0, f64::max);
    let group = BAR * (series.len() + 1) as f64;
    let (bottom, even) = (TOP + group * models.len() as f64, LEFT + unit);
    let mut shapes = vec![
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        text(12.0, 22.0, "start", title),
        format!(r##"<path d="M{even:.0} {TOP}V{bottom}" stroke="#888" stroke-dasharray="4"/>"##),
        text(even, bottom + BAR, "middle", "1: as fast"),
    ];
    for (row, (model, _)) in models.iter().enumerate() {
        shapes.push(text(LEFT - 8.0, TOP + group * (row as f64 + 0.5) - 3.0, "end", model));
    }
    for (index, (each, colour)) in series.iter().zip(COLOURS.iter().cycle()).enumerate() {
        let key = LEFT + 110.0 * index as f64;
        shapes.extend(bar(key, 36.0, BAR, colour, &each.name));
        for (model, ratio) in &each.ratios {
            let Some(row) = models.iter().position(|(name, _)| name == model) else { continue };
            let y = TOP + group * row as f64 + BAR * index as f64;
            shapes.extend(bar(LEFT, y, ratio * unit, colour, &format!("{ratio:.2}")));
        }
    }
    let size = format!(r#"width="{WIDTH}" height="{}""#, bottom + 2.0 * BAR);
    let font = r#"font-family="sans-serif" font-size="12""#;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" {size} {font}>\n{}\n</svg>\n",
        shapes.join("\n")
    )
}

fn bar(x: f64, y: f64, width: f64, colour: &str, label: &str) -> [String; 2] {
    let height = BAR - 2.0;
    let shape =
        format!(r#"<rect x="{x}" y="{y}" width="{width:.0}" height="{height}" fill="{colour}"/>"#);
    [shape, text(x + width + 5.0, y + 10.0, "start", label)]
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}">{words}</text>"#)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_are_as_long_as_their_ratios() {
        let ratios = vec![("a<b".to_owned(), 0.5), ("c".to_owned(), 2.0)];
        let drawn = svg("Times", &[Series { name: "1 thread".into(), ratios }]);
        assert!(drawn.contains(r#"width="115""#) && drawn.contains(r#"width="460""#), "{drawn}");
        assert!(drawn.contains("a&lt;b"));
    }
}
