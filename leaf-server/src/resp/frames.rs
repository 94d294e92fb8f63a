//! Commands from bytes, and replies to bytes.

use std::ops::Range;

use bytes::BytesMut;
use redis_protocol::resp2::{encode::extend_encode_borrowed, types::BorrowedFrame};

/// The longest token fits.
const MAX_COMMAND_BYTES: usize = 8 * 1024;
const MALFORMED: &str = "expected an array of bulk strings";
const CRLF: &[u8] = b"\r\n";

pub(super) struct Command<'a> {
    pub words: Vec<&'a [u8]>,
    /// Typed on one line, as by a person or a health check.
    pub is_inline: bool,
    pub length: usize,
}

/// Keeps its place in a command that has only partly arrived. The decoder of `redis_protocol`
/// starts again after each read, so a command sent byte by byte would cost its length squared.
#[derive(Default)]
pub(super) struct Decoder {
    /// Where the next line starts. It is beyond the input while a word is still arriving.
    line_start: usize,
    /// That line does not end before this.
    searched_to: usize,
    /// How many words the array has, once its first line is read.
    word_count: Option<usize>,
    words: Vec<Range<usize>>,
}

impl Decoder {
    /// `None` until a whole command has arrived. Until then, `input` may only grow at its end.
    pub fn next_command<'a>(
        &mut self,
        input: &'a [u8],
    ) -> Result<Option<Command<'a>>, &'static str> {
        let window = &input[..input.len().min(MAX_COMMAND_BYTES)];
        let command =
            if window.starts_with(b"*") { self.array(window)? } else { self.inline(window) };
        if command.is_some() {
            self.start_line_at(0);
            self.word_count = None;
            self.words.clear();
        } else if window.len() == MAX_COMMAND_BYTES {
            return Err("a command is 8 KiB at most");
        }
        Ok(command)
    }

    fn array<'a>(&mut self, input: &'a [u8]) -> Result<Option<Command<'a>>, &'static str> {
        while self.word_count != Some(self.words.len()) {
            let Some(line) = self.next_line(input) else { return Ok(None) };
            if self.word_count.is_none() {
                self.word_count = Some(length_after(b"*", line).ok_or(MALFORMED)?);
            } else {
                let length = length_after(b"$", line).ok_or(MALFORMED)?;
                let end = self.line_start.saturating_add(length);
                self.words.push(self.line_start..end);
                self.start_line_at(end.saturating_add(CRLF.len()));
            }
        }
        if input.len() < self.line_start {
            return Ok(None);
        }
        if !self.words.iter().all(|word| input[word.end..].starts_with(CRLF)) {
            return Err(MALFORMED);
        }
        let words = self.words.iter().map(|word| &input[word.clone()]).collect();
        Ok(Some(Command { words, is_inline: false, length: self.line_start }))
    }

    fn inline<'a>(&mut self, input: &'a [u8]) -> Option<Command<'a>> {
        let line = self.next_line(input)?;
        let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        Some(Command { words: words.collect(), is_inline: true, length: line.len() })
    }

    /// The next line with its ending, once that has arrived.
    fn next_line<'a>(&mut self, input: &'a [u8]) -> Option<&'a [u8]> {
        let unsearched = input.get(self.searched_to..)?;
        let Some(offset) = unsearched.iter().position(|byte| *byte == b'\n') else {
            self.searched_to = input.len();
            return None;
        };
        let end = self.searched_to + offset + 1;
        let line = &input[self.line_start..end];
        self.start_line_at(end);
        Some(line)
    }

    fn start_line_at(&mut self, position: usize) {
        self.line_start = position;
        self.searched_to = position;
    }
}

/// The number in a line such as `*2` or `$4`.
fn length_after(marker: &[u8], line: &[u8]) -> Option<usize> {
    let digits = line.strip_prefix(marker)?.strip_suffix(CRLF)?;
    str::from_utf8(digits).ok()?.parse::<u32>().ok()?.try_into().ok()
}

/// All that is sent here but a map is the same in RESP2 and RESP3.
#[derive(Default)]
pub(super) struct Replies {
    pub bytes: BytesMut,
}

impl Replies {
    pub fn push(&mut self, frame: &BorrowedFrame<'_>) {
        // It fails only for lack of room, which it makes itself.
        let _ = extend_encode_borrowed(&mut self.bytes, frame, false);
    }

    pub fn status(&mut self, text: &str) {
        self.push(&BorrowedFrame::SimpleString(text.as_bytes()));
    }

    pub fn error(&mut self, text: &str) {
        self.push(&BorrowedFrame::Error(&text.replace(char::is_control, " ")));
    }

    /// `entries` are names and values in turn.
    pub fn map(&mut self, entries: &[BorrowedFrame<'_>], is_resp3: bool) {
        if !is_resp3 {
            return self.push(&BorrowedFrame::Array(entries));
        }
        self.bytes.extend_from_slice(format!("%{}\r\n", entries.len() / 2).as_bytes());
        for entry in entries {
            self.push(entry);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_the_same_however_it_is_split() {
        let mut decoder = Decoder::default();
        for (bytes, words) in [
            ("*3\r\n$4\r\nECHO\r\n$0\r\n\r\n$4\r\n\r\n*1\r\n", &["ECHO", "", "\r\n*1"][..]),
            ("INCR  k\r\n", &["INCR", "k"]),
            ("*0\r\n", &[]),
        ] {
            let bytes = bytes.as_bytes();
            let words: Vec<_> = words.iter().map(|word| word.as_bytes()).collect();
            for piece in 1..=bytes.len() {
                for end in (0..bytes.len()).step_by(piece) {
                    assert!(decoder.next_command(&bytes[..end]).unwrap().is_none());
                }
                let command = decoder.next_command(bytes).unwrap().unwrap();
                assert_eq!((&command.words, command.length), (&words, bytes.len()));
            }
        }
    }

    /// The second call changes bytes that the first has seen, which shows if they are read again.
    #[test]
    fn no_line_is_read_twice() {
        let mut decoder = Decoder::default();
        assert!(decoder.next_command(b"*2\r\n$1\r\na\r\n").unwrap().is_none());
        let command = decoder.next_command(b"*???????a\r\n$1\r\nb\r\n").unwrap().unwrap();
        assert_eq!(command.words, [b"a", b"b"]);

        assert!(decoder.next_command(b"PING").unwrap().is_none());
        assert!(decoder.next_command(b"P\nNG ").unwrap().is_none());
    }
}
