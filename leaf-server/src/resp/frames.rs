//! Commands from bytes, and replies to bytes.

use bytes::BytesMut;
use redis_protocol::resp2::{
    decode::decode_range,
    encode::extend_encode_borrowed,
    types::{BorrowedFrame, RangeFrame},
};

/// The longest token fits.
const MAX_COMMAND_BYTES: usize = 8 * 1024;
/// The codec recurses into nested arrays, and this few bytes cannot nest deeply.
const SHALLOW_BYTES: usize = 512;
const MAX_ARRAYS: usize = 32;

pub(super) struct Command<'a> {
    pub words: Vec<&'a [u8]>,
    /// Typed on one line, as by a person or a health check.
    pub is_inline: bool,
    pub length: usize,
}

/// `None` until a whole command has arrived.
pub(super) fn next_command(input: &[u8]) -> Result<Option<Command<'_>>, &'static str> {
    let window = &input[..input.len().min(MAX_COMMAND_BYTES)];
    let command = if window.starts_with(b"*") { array(window)? } else { inline(window) };
    if command.is_none() && window.len() == MAX_COMMAND_BYTES {
        return Err("a command is 8 KiB at most");
    }
    Ok(command)
}

fn array(input: &[u8]) -> Result<Option<Command<'_>>, &'static str> {
    const MALFORMED: &str = "expected an array of bulk strings";
    let decode = |end: usize| decode_range(&input[..end.min(input.len())]).map_err(|_| MALFORMED);
    let mut decoded = decode(SHALLOW_BYTES)?;
    if decoded.is_none() && input.len() > SHALLOW_BYTES {
        let mut arrays = input.windows(2).enumerate().filter(|(_, pair)| *pair == b"\n*");
        decoded = match arrays.nth(MAX_ARRAYS) {
            Some((end, _)) => Some(decode(end + 1)?.ok_or(MALFORMED)?),
            None => decode(input.len())?,
        };
    }
    let word = |frame: &RangeFrame| match frame {
        RangeFrame::BulkString((start, end)) => input.get(*start..*end),
        _ => None,
    };
    match decoded {
        None => Ok(None),
        Some((RangeFrame::Array(frames), length)) => {
            let words = frames.iter().map(word).collect::<Option<_>>().ok_or(MALFORMED)?;
            Ok(Some(Command { words, is_inline: false, length }))
        }
        Some(_) => Err(MALFORMED),
    }
}

fn inline(input: &[u8]) -> Option<Command<'_>> {
    let end = input.iter().position(|byte| *byte == b'\n')?;
    let words = input[..end].split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    Some(Command { words: words.collect(), is_inline: true, length: end + 1 })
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
        entries.iter().for_each(|entry| self.push(entry));
    }
}
