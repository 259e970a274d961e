//! Numbers in CSV or plain text.

use std::borrow::Cow;

use crate::arrays::{Conversion, Reading, Refusal, Spec, Values, values};

/// Brackets make JSON and C arrays readable.
fn is_padding(character: char) -> bool {
    character.is_whitespace() || "\"'[]{}".contains(character)
}

fn is_separator(character: char) -> bool {
    ",;|".contains(character)
}

fn is_gap(character: char) -> bool {
    is_padding(character) || is_separator(character)
}

/// A line that is not blank, with its number.
type Line<'a> = (usize, &'a str);

/// The numbers of a file, row after row.
#[derive(Default)]
struct Table {
    numbers: Vec<f64>,
    row_lens: Vec<usize>,
    notes: Vec<String>,
}

pub fn read(text: &str, port: &Spec, how: &Conversion) -> Result<Reading, Refusal> {
    let is_content = |(_, line): &Line<'_>| {
        !line.chars().all(is_gap) && (!line.trim_start().starts_with('#') || line.starts_with("#N"))
    };
    let lines: Vec<_> = (1..).zip(text.lines()).filter(is_content).collect();
    let (header, body) = lines.split_at(lines.iter().take_while(|line| is_header(line.1)).count());
    let mut table = Table::parse(body, how.decimal_comma)?;
    if let Some((number, _)) = header.last() {
        table.notes.push(format!("skipped a header, to line {number}"));
    }
    table.drop_numbering(header.last().copied(), body, port)?;
    let mut reading = Reading::of_count(table.case_count(body, port, how)?, port)?;
    let meaning = how.values.map_or_else(|| values::infer(&table.numbers, port), Ok)?;
    reading.notes = table.notes;
    if let Some(count) = reading.sequence {
        reading.notes.push(format!("read {count} cases"));
    }
    if meaning == Values::Stored && port.quantization.is_some() {
        reading.notes.push(format!("took the numbers as {}, already quantised", port.dtype));
    }
    reading.append(table.numbers.into_iter(), meaning, port)?;
    Ok(reading)
}

/// A header starts with a word and is not mostly numbers. Anything else is data, so that a slip in
/// the first row is reported and not skipped.
fn is_header(line: &str) -> bool {
    let words: Vec<_> = line.split(is_gap).filter(|word| !word.is_empty()).collect();
    let numbers = words.iter().filter(|word| number(word).is_some()).count();
    let starts_with_word = words.first().is_some_and(|first| {
        let is_missing = ["NA", "N/A", "#N/A", "NULL", "NONE"].contains(&&*first.to_uppercase());
        let is_numeric =
            first.starts_with(|each: char| each.is_ascii_digit() || "+-.−(".contains(each));
        number(first).is_none() && !is_missing && !is_numeric
    });
    starts_with_word && 2 * numbers <= words.len()
}

fn number(cell: &str) -> Option<f64> {
    cell.parse().ok().or_else(|| match cell.to_ascii_lowercase().as_str() {
        "true" => Some(1.0),
        "false" => Some(0.0),
        _ => cell.replace('−', "-").parse().ok(),
    })
}

/// Splits outside quotes, or with no separator at any space. Empty cells at the end are dropped.
fn cells(line: &str, separator: Option<char>) -> Vec<&str> {
    let mut is_quoted = false;
    let splits = |character| {
        is_quoted ^= character == '"';
        separator.map_or(is_padding(character), |separator| character == separator && !is_quoted)
    };
    let cells =
        line.trim_end_matches(is_gap).split(splits).map(|cell| cell.trim_matches(is_padding));
    cells.filter(|cell| separator.is_some() || !cell.is_empty()).collect()
}

fn separator(lines: &[Line<'_>], decimal_comma: bool) -> Option<char> {
    let inner = || lines.iter().map(|(_, line)| line.trim_matches(is_gap));
    let is_used = |&separator: &char| match separator {
        // Beside a comma, a tab only lines the columns up.
        '\t' => inner().any(|line| line.contains('\t') && !line.contains(",\t")),
        ',' if decimal_comma => inner().any(|line| line.contains("\",")),
        _ => inner().any(|line| line.contains(separator)),
    };
    [';', '|', '\t', ','].into_iter().find(is_used)
}

/// Whether a comma in `cell` could be there to group thousands.
fn may_group_thousands(cell: &str) -> bool {
    let (whole, rest) = cell.trim_start_matches(['-', '+']).split_once(',').unwrap_or_default();
    (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3
}

impl Table {
    fn parse(lines: &[Line<'_>], decimal_comma: bool) -> Result<Self, Refusal> {
        let separator = separator(lines, decimal_comma);
        let rows = || lines.iter().map(|&(line, text)| (line, cells(text, separator)));
        let with_comma = || rows().flat_map(|(_, cells)| cells).filter(|cell| cell.contains(','));
        let mut table = Self::default();
        let first_with_comma = with_comma().next();
        if let Some(cell) = first_with_comma {
            if !decimal_comma && with_comma().all(may_group_thousands) {
                return Err(format!(
                    "the comma in `{cell}` is ambiguous; give --decimal-comma, \
                     or write thousands without it"
                ));
            }
            table.notes.push("took commas as decimal marks".into());
        }
        let margin =
            rows().map(|(_, cells)| cells.iter().take_while(|cell| cell.is_empty()).count());
        let margin = margin.min().unwrap_or(0);
        for (index, (line, cells)) in rows().enumerate() {
            // The corner above a column of row numbers is empty.
            let has_corner = index == 0 && cells.get(margin) == Some(&"") && lines.len() > 1;
            let skipped = margin + usize::from(has_corner);
            for (column, &cell) in cells.iter().enumerate().skip(skipped) {
                let pointed = match first_with_comma.is_some() || decimal_comma {
                    true => cell.replace('.', "?").replace(',', ".").into(),
                    false => Cow::from(cell),
                };
                table
                    .numbers
                    .push(number(&pointed).ok_or_else(|| not_a_number(line, column, cell))?);
            }
            table.row_lens.push(cells.len() - skipped);
            if has_corner && !counts_up(table.numbers.iter()) {
                return Err(not_a_number(line, margin, ""));
            }
        }
        if table.numbers.is_empty() {
            return Err("it holds no numbers".into());
        }
        Ok(table)
    }

    /// Drops the column and row numbers that pandas and R write.
    fn drop_numbering(
        &mut self,
        header: Option<Line<'_>>,
        body: &[Line<'_>],
        port: &Spec,
    ) -> Result<(), Refusal> {
        let has_corner = |(_, line): Line<'_>| {
            line.trim_start_matches([' ', '"'])
                .starts_with(|each| is_separator(each) || each == '\t')
        };
        let (width, len) = (self.row_lens[0], port.element_count());
        let mut corner_is_empty = header.is_some_and(has_corner);
        if header.is_none() && self.row_lens.len() > 1 && counts_up(self.numbers[..width].iter()) {
            corner_is_empty = has_corner(body[0]) && self.row_lens[1] == width + 1;
            let fits_with_it = self.numbers.len().is_multiple_of(len);
            let fits_without_it = (self.numbers.len() - width).is_multiple_of(len);
            if corner_is_empty || (fits_without_it && !fits_with_it && width > 2) {
                self.numbers.drain(..self.row_lens.remove(0));
                self.notes.push(format!("skipped the column numbers in line {}", body[0].0));
            } else if fits_without_it && width > 2 && self.numbers[0] == 0.0 {
                return Err(format!(
                    "line {} counts up from 0, so it is ambiguous; delete it if it is a header, \
                     or else put a line of column names above it",
                    body[0].0
                ));
            }
        }
        if let Some(width) = self.width().filter(|&width| corner_is_empty && width > 1)
            && counts_up(self.numbers.iter().step_by(width))
            && (self.numbers.len() - self.row_lens.len()).is_multiple_of(len)
        {
            self.numbers = self.numbers.chunks(width).flat_map(|row| &row[1..]).copied().collect();
            self.row_lens.fill(width - 1);
            self.notes.push("skipped a column of row numbers".into());
        }
        Ok(())
    }

    fn width(&self) -> Option<usize> {
        let width = self.row_lens[0];
        self.row_lens.iter().all(|&len| len == width).then_some(width)
    }

    /// One case may be wrapped anywhere. Several must have rows that follow the port's axes.
    fn case_count(
        &self,
        body: &[Line<'_>],
        port: &Spec,
        how: &Conversion,
    ) -> Result<usize, Refusal> {
        let (total, len, rows) = (self.numbers.len(), port.element_count(), self.row_lens.len());
        let is_row = |width: usize| {
            let inner = |axis| {
                port.shape[axis..].iter().fold(1usize, |len, &axis| len.saturating_mul(axis))
            };
            (0..=port.shape.len()).any(|axis| inner(axis) == width)
        };
        let is_one_decimal = |(_, line): &Line<'_>| {
            line.trim().split_once(',').is_none_or(|(whole, fraction)| {
                !whole.contains('.') && fraction.bytes().all(|byte| byte.is_ascii_digit())
            })
        };
        let may_be_decimals = !how.decimal_comma
            && total > rows
            && rows.is_multiple_of(len)
            && self.row_lens.iter().all(|&len| len <= 2)
            && body.iter().any(|(_, line)| line.contains(','))
            && body.iter().all(is_one_decimal);
        match self.width() {
            _ if may_be_decimals => Err(format!(
                "its commas are ambiguous for {port}; give --decimal-comma if they are decimal \
                 marks, or else put a space after them"
            )),
            Some(width)
                if total == len && rows > 1 && is_row(rows) && !is_row(width) && rows != len =>
            {
                Err(format!("it has {rows} rows of {width}, which is the transpose of {port}"))
            }
            _ if total == len => Ok(1),
            Some(width) if is_row(width) && total.is_multiple_of(len) => Ok(total / len),
            width => {
                let rows = match width {
                    Some(width) => format!("{rows} rows of {width}"),
                    None => format!("{rows} rows of unequal length"),
                };
                Err(format!(
                    "it has {total} numbers in {rows}, and {port} takes {len}; \
                     give that many, or a row of that many for each case"
                ))
            }
        }
    }
}

/// Whether these are 0, 1, 2 and so on, or the same from 1.
fn counts_up<'a>(numbers: impl Iterator<Item = &'a f64> + Clone) -> bool {
    (0..2).any(|first| numbers.clone().zip(first..).all(|(&number, n)| number == f64::from(n)))
}

fn not_a_number(line: usize, column: usize, cell: &str) -> Refusal {
    let place = format!("line {line}, column {}", column + 1);
    match cell.chars().take(40).collect::<String>() {
        cell if cell.is_empty() => format!("{place} is empty; give every value"),
        cell => format!("{place}: `{cell}` is not a number; write it as in -1234.5"),
    }
}
