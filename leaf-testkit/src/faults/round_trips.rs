const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const FRAME_HEADER_BYTES: usize = 9;
const HEADERS_FRAME: u8 = 1;

/// Counts the round trips on one connection.
///
/// A round trip starts when the client speaks after the server has. HTTP/2 peers also trade
/// acknowledgements that nobody waits for, so there each request's headers count instead.
#[derive(Debug, Default)]
pub(super) struct RoundTrips {
    client_spoke_last: bool,
    /// On HTTP/2, the client's bytes that are not yet a whole frame.
    unframed: Option<Vec<u8>>,
}

impl RoundTrips {
    pub fn server_sent(&mut self) {
        self.client_spoke_last = false;
    }

    /// How many round trips these bytes start.
    pub fn client_sent(&mut self, mut bytes: &[u8]) -> u64 {
        if let Some(rest) = bytes.strip_prefix(HTTP2_PREFACE) {
            (self.unframed, bytes) = (Some(Vec::new()), rest);
        }
        let Some(unframed) = &mut self.unframed else {
            return u64::from(!std::mem::replace(&mut self.client_spoke_last, true));
        };
        unframed.extend_from_slice(bytes);
        let mut requests = 0;
        while let [a, b, c, kind, ..] = unframed[..] {
            let length = FRAME_HEADER_BYTES + u32::from_be_bytes([0, a, b, c]) as usize;
            if unframed.len() < length {
                break;
            }
            unframed.drain(..length);
            requests += u64::from(kind == HEADERS_FRAME);
        }
        requests
    }
}
