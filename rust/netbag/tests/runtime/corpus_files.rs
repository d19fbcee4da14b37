//! The readers of texts and pairs, on files as people save them.

use std::io::Write;
use std::path::PathBuf;

use flate2::Compression;
use flate2::write::GzEncoder;
use netbag::config::parse;
use netbag::data::sequences::*;
use netbag::job::Job;
use netbag::{Kind, Result};
use proptest::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{assert_refused, seeded, with};

/// A folder for files and their caches.
pub struct Desk(pub TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn options(&self, options: Value) -> FileOptions {
        parse(&with(json!({ "cache": self.0.path(), "threads": 3 }), options).to_string()).unwrap()
    }

    fn texts(&self, name: &str, content: impl AsRef<[u8]>, options: Value) -> Result<Texts> {
        Texts::open(
            &self.options(with(json!({ "path": self.write(name, content) }), options)),
            Job::default(),
        )
    }

    fn pairs(&self, content: &str, options: Value) -> Result<Pairs> {
        let path = self.write("pairs.jsonl", content);
        Pairs::open(&self.options(with(json!({ "path": path }), options)), Job::default())
    }
}

pub fn strings(texts: &Texts) -> Vec<String> {
    let read = |text| {
        let mut bytes = vec![0; texts.len(text).unwrap()];
        texts.read(text, 0, &mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    };
    (0..texts.count()).map(read).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

fn as_json_lines(texts: &[String]) -> String {
    texts.iter().map(|text| format!("{}\n", json!({ "id": [1, { "text": 2 }], "text": text }))).collect()
}

fn as_table(texts: &[String], delimiter: char) -> String {
    let rows = texts.iter().map(|text| format!("1{delimiter}\"{}\"\n", text.replace('"', "\"\"")));
    format!("label{delimiter}text\n{}", rows.collect::<String>())
}

/// The same content, as other programs would have saved it.
fn savings(content: &str) -> Vec<Vec<u8>> {
    let (marked, (front, back)) =
        (format!("\u{feff}{content}"), content.as_bytes().split_at(content.len() / 2));
    vec![
        content.into(),
        content.replace('\n', "\r\n").into(),
        content.replace('\n', "\r").into(),
        content.strip_suffix('\n').unwrap().into(),
        format!("\n \n{content}\n\t\n\n").into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        gzip(marked.as_bytes()),
        [gzip(front), gzip(back)].concat(),
        marked.into(),
    ]
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn how_a_file_was_saved_changes_nothing(texts in prop::collection::vec("[a-c ,;\t\"\\\\\né😀]{0,20}", 1..12)) {
        let lines: Vec<_> = texts.iter().map(|text| format!("x{}", text.replace('\n', ""))).collect();
        let desk = Desk::new();
        for (name, content, expected) in [
            ("a.jsonl", as_json_lines(&texts), &texts),
            ("a.csv", as_table(&texts, ','), &texts),
            ("b.CSV", as_table(&texts, ';'), &texts),
            ("a.tsv.gz", as_table(&texts, '\t'), &texts),
            ("a.txt", lines.join("\n") + "\n", &lines),
        ] {
            let in_memory = Source::Texts(Texts::from_strs(expected.iter().map(String::as_str)).unwrap());
            for saved in savings(&content) {
                // A quoted cell with tabs and line ends in it can look like rows.
                let quote = name.contains("tsv").then_some(true);
                let read = desk.texts(name, saved, json!({ "quote": quote })).unwrap();
                prop_assert_eq!(&strings(&read), expected);
                prop_assert_eq!(Source::Texts(read).fingerprint(), in_memory.fingerprint());
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn any_bytes_give_texts_or_an_error(
        fragments in prop::collection::vec(prop::sample::select(&["\"", ",", "\n", "\r", "text", "{", "}", ":", "\0", "\u{feff}", " "][..]), 0..25),
        name in prop::sample::select(&["a.csv", "a.jsonl", "a.txt"][..]),
    ) {
        match Desk::new().texts(name, format!("text\n{}", fragments.concat()), json!({ "skip_bad_lines": true })) {
            Ok(texts) => prop_assert!(!strings(&texts).is_empty()),
            Err(error) => prop_assert_eq!(error.kind, Kind::Data, "{}", error),
        }
    }
}

#[test]
fn chunks_keep_the_order_of_texts_and_the_numbers_of_lines() {
    let desk = Desk::new();
    let mut texts: Vec<_> =
        (0..30_000).map(|number| format!("{number}\n{}", "é".repeat(number % 90))).collect();
    texts[20_000] = "long ".repeat(500_000);
    for (name, content) in [("a.jsonl", as_json_lines(&texts)), ("a.csv", as_table(&texts, ','))] {
        let line = format!("line {}:", content.lines().count() + 1);
        let faulty = format!("{content}oops\n{content}again\n").replace('\n', "\r\n");
        assert_refused(desk.texts(name, &faulty, json!({})), Kind::Data, &[name, &line]);
        let read = desk.texts(name, &faulty, json!({ "skip_bad_lines": true })).unwrap();
        assert!(strings(&read) == [texts.as_slice(), &texts].concat());
        let source = Source::Texts(read);
        assert_eq!((source.skipped(), source.heap_bytes()), (2, 0));
        assert!(source.summary().first_skipped.unwrap().contains(&line));
    }
}

#[test]
fn a_crlf_that_a_chunk_cuts_is_one_line_end() {
    for (name, shift) in
        ["a.txt", "a.csv"].into_iter().flat_map(|name| (5..10).map(move |shift| (name, shift)))
    {
        let content = format!("text\r\n{}\r\nb\r\n\0", "a".repeat((1 << 20) - shift));
        assert_refused(Desk::new().texts(name, content, json!({})), Kind::Data, &["line 4:"]);
    }
}

#[test]
fn a_bad_line_is_named_with_its_cause() {
    let desk = Desk::new();
    for (name, content, words) in [
        ("a.jsonl", &b"{\"text\":\"a\"}\n\n{\"text\":\"b"[..], ["line 3", "malformed"]),
        ("a.jsonl", b"{\"text\":\"a\"}{\"text\":\"b\"}", ["line 1", "trailing characters"]),
        ("a.jsonl", b"{\"body\":\"a\"}", ["no field `text`", "`body`"]),
        ("a.jsonl", b"{\"text\":null}", ["field `text`", "expected a string, not null"]),
        ("a.jsonl", b"{\"text\":\"a\",\"text\":\"b\"}", ["field `text`", "twice"]),
        ("a.json", b"[{\"text\":\"a\"}]", ["line 1", "one whole object on each line"]),
        ("a.jsonl", b"{\"text\":\"caf\xe9\"}", ["not UTF-8", "`encoding`"]),
        ("a.txt", b"a\ncaf\xe9", ["line 2", "not UTF-8"]),
        ("a.txt", b"a\0b\0", ["zero byte", "utf-16le"]),
        ("a.csv", b"id,body\n1,a", ["no column `text`", "`id`, `body`"]),
        ("a.csv", b"kind;body\ntext;a\nimage;b", ["no column `text`", "`kind`, `body`"]),
        ("a.csv", b"text,text\na,b", ["line 1", "2 columns are named"]),
        ("a.csv", b"id,text\n1,\"a\nb\"\n2,c, d", ["line 4", "3 cells"]),
        ("a.csv", b"id,text\n1,\"a\n2,b\n", ["line 2", "does not close"]),
        ("a.tsv", b"id\ttext\n1\t\"Great\" film", ["line 2", "turn `quote` off"]),
        ("a.tsv", b"id\ttext\n1\ta\n2\t\"b\n3\tc\n4\td\"\n5\te", ["line 3", "`quote` on"]),
        ("a.tsv", b"text\n\"a\r\nb\"\nc", ["line 2", "2 rows"]),
        ("a.csv", b"id, text\n1, \"a\"", ["line 2", "a space precedes"]),
        ("a.jsonl", b"{\"score\": -Infinity}", ["line 1", "no NaN or Infinity"]),
        ("a.csv", b"id,text\n1,\n2,", ["all the texts", "are empty"]),
        ("a.txt", b"\n \n", ["no texts", "a.txt"]),
    ] {
        assert_refused(desk.texts(name, content, json!({})), Kind::Data, &[&words[..], &[name]].concat());
    }
    let whole = gzip("a line\n".repeat(100).as_bytes());
    assert_refused(desk.texts("a.txt.gz", &whole[..whole.len() - 9], json!({})), Kind::Io, &["a.txt.gz"]);
    for name in ["a.txt", "a.csv"] {
        let endless = [b"text\n\"".as_slice(), &vec![b'a'; 130 << 20]].concat();
        assert_refused(desk.texts(name, endless, json!({})), Kind::Data, &["line 2", "longer than"]);
    }
}

#[test]
fn options_settle_what_a_file_cannot_tell() {
    let desk = Desk::new();
    for (name, content, options, expected) in [
        ("a.txt", &b"caf\xe9 \x80"[..], json!({ "encoding": "windows-1252" }), &["café €"][..]),
        ("a.txt", "\u{feff}café".as_bytes(), json!({ "encoding": "latin1" }), &["café"]),
        ("a.tsv", b"id\ttext\n1\t\"Great\" film", json!({ "quote": false }), &["\"Great\" film"]),
        ("a.tsv", b"id\ttext\n1\t\"a\n2\tb\"", json!({ "quote": false }), &["\"a", "b\""]),
        ("a.tsv", b"id\ttext\n1\t\"a\n2\tb\"", json!({ "quote": true }), &["a\n2\tb"]),
        ("a.tsv", b"id\ttext\n1\t\"a\nb\"", json!({}), &["a\nb"]),
        ("a.dat", b"body:id\na,b:1", json!({ "format": "csv", "delimiter": ":", "field": "body" }), &["a,b"]),
        ("a.csv", b"\"text\"\n\"a\"\n\"\"\n\n\"b\"", json!({}), &["a", "", "b"]),
        ("a.csv", b"ID, Text\n1, a\n2,  b", json!({}), &["a", " b"]),
        ("a.csv", b"sep=;\nMy reviews;;\n;;\nid; text ;\n1;a;\n;;\n2;b", json!({}), &["a", "b"]),
        ("a.csv", b"id,text\n1,\"a\n2,b\n3,\"c\"", json!({ "skip_bad_lines": true }), &["b", "c"]),
    ] {
        assert_eq!(strings(&desk.texts(name, content, options).unwrap()), expected);
    }
    for (name, options, word) in [
        ("a.zip", json!({}), "`format`"),
        ("a.txt", json!({ "field": "text" }), "`field`"),
        ("a.txt", json!({ "encoding": "morse" }), "morse"),
        ("a.jsonl", json!({ "delimiter": ";" }), "`delimiter`"),
        ("a.txt", json!({ "path": [] }), "`path`"),
    ] {
        assert_refused(desk.texts(name, "a", options), Kind::Option, &[word]);
    }
}

#[test]
fn several_files_are_read_in_turn() {
    let desk = Desk::new();
    let paths = [desk.write("a.txt", "a"), desk.write("b.csv", ""), desk.write("c.jsonl", r#"{"text":"c"}"#)];
    let texts = Texts::open(&desk.options(json!({ "path": paths })), Job::default()).unwrap();
    assert_eq!(strings(&texts), ["a", "c"]);
}

#[test]
fn pairs_in_a_file_are_those_in_memory() {
    let ids = Example { ids: vec![3, 0, 9], target: vec![2], ..Example::default() };
    let vectors = Example { vectors: vec![0.5, -1.0, 2.0, 3.0], ..Example::default() };
    for (line, example, width) in [
        (r#"{"in":[3,0,9.0],"target":[2]}"#, ids, 0),
        (r#"{"target":[],"in":[ [0.5,-1],[2,3]]}"#, vectors, 2),
    ] {
        let content = format!("{{\"in\":[1,1,1,1],\"target\":[]}}\n{line}\n{line}");
        let read = Desk::new().pairs(&content, json!({ "source_field": "in", "max_length": 3 })).unwrap();
        let held = Pairs::from_examples(vec![Ok(example.clone()); 2], width, 3).unwrap();
        assert_eq!(
            (read.read(1).unwrap(), read.lengths(1), read.alphabet()),
            (example, held.lengths(1), held.alphabet())
        );
        let read = Source::Pairs(read);
        assert_eq!((read.too_long(), read.fingerprint()), (1, Source::Pairs(held).fingerprint()));
    }
}

#[test]
fn a_bad_pair_is_named_with_its_cause() {
    for (source, target, cause) in [
        ("[[1,2]]", "[1.5]", "target has 1.5 at position 1"),
        ("[[1,2]]", "[2,-1]", "target has -1 at position 2"),
        ("[[1,2]]", "\"1 2\"", "expected an array, not a string"),
        ("[[1,null]]", "[]", "expected a number, not null"),
        ("[[1,2],[3]]", "[]", "vector 2 has 1 numbers"),
        ("[[1,2,3,4]]", "[]", "earlier ones have 2"),
        ("[[1,1e60]]", "[]", "field `source`"),
        ("[1,2]", "[]", "holds ids"),
        ("[]", "[]", "the source is empty"),
    ] {
        let content =
            format!("{{\"source\":[[0,0]],\"target\":[]}}\n{{\"source\":{source},\"target\":{target}}}");
        assert_refused(Desk::new().pairs(&content, json!({})), Kind::Data, &["line 2", cause]);
    }
}

#[test]
fn the_advice_on_a_nan_in_a_pair_works() {
    let desk = Desk::new();
    let lines = |number: &str| {
        format!("{{\"source\":[[1]],\"target\":[1]}}\n{{\"source\":[[{number}]],\"target\":[1]}}")
    };
    assert_refused(desk.pairs(&lines("NaN"), json!({})), Kind::Data, &["finite number", "`skip_bad_lines`"]);
    assert_eq!(desk.pairs(&lines("0"), json!({})).unwrap().count(), 2);
    assert_eq!(desk.pairs(&lines("NaN"), json!({ "skip_bad_lines": true })).unwrap().count(), 1);
}
