//! Writes the tables of `docs/operators.md` from the importers, and checks that they are current.

use std::path::Path;
use std::{env, fs};

use super::{onnx, tflite};

const MARK: &str =
    "<!-- The rest is generated: PELLET_UPDATE_DOCS=1 cargo test -p pellet-compiler manual -->\n";
const COLUMNS: usize = 3;

fn grid(names: &[&str]) -> String {
    let rows = names.chunks(COLUMNS).map(|row| format!("| `{}` |\n", row.join("` | `")));
    format!("|{}\n|{}\n{}", " |".repeat(COLUMNS), "---|".repeat(COLUMNS), rows.collect::<String>())
}

fn tables() -> String {
    let mut operators: Vec<_> = onnx::operator_notes().collect();
    operators.sort_unstable();
    let names: Vec<_> = operators.iter().map(|(name, _)| *name).collect();
    assert!(names.is_sorted_by(|a, b| a < b), "an operator is listed twice");
    let limited = operators.iter().filter(|(_, note)| !note.is_empty());
    let limits: String = limited.map(|(name, note)| format!("| `{name}` | {note} |\n")).collect();
    format!(
        "\n## TFLite operators\n\n{}\n## ONNX operators\n\n{}\n| Operator | Limit |\n|---|---|\n{limits}",
        grid(&tflite::operator_names()),
        grid(&names)
    )
}

#[test]
fn the_operator_tables_are_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/operators.md");
    let page = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let (prose, written) = page.split_once(MARK).expect("the page marks where its tables start");
    if env::var_os("PELLET_UPDATE_DOCS").is_some() {
        fs::write(path, [prose, MARK, &tables()].concat()).unwrap();
    } else {
        assert!(written == tables(), "docs/operators.md is out of date. {MARK}");
    }
}
