//! The Redis protocol, which gives every language a client that it already has.

mod commands;
mod frames;

use std::{io, pin::pin, sync::Arc, time::Duration};

use bytes::{Buf, BytesMut};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::{Instant, sleep_until},
};

use self::{
    commands::Session,
    frames::{Decoder, Replies},
};
use crate::service::Service;

const READ_BYTES: usize = 4096;
/// Pools keep their connections, and many fail a call on one that the server has closed.
const IDLE_IN_POOL: Duration = Duration::from_hours(24);

/// Answers commands in order, with one write for all that arrived together.
pub(crate) async fn serve(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    service: &Arc<Service>,
    stopping: impl Future<Output = ()>,
) -> io::Result<()> {
    let idle_timeout = service.limits.idle_timeout;
    let mut session = Session::new(service);
    let mut input = BytesMut::new();
    let mut decoder = Decoder::default();
    let mut replies = Replies::default();
    let mut stopping = pin!(stopping);
    let mut deadline = Instant::now() + idle_timeout;
    let mut timer = pin!(sleep_until(deadline));
    loop {
        input.reserve(READ_BYTES);
        let had_nothing = input.is_empty();
        let read = tokio::select! {
            biased;
            read = stream.read_buf(&mut input) => read?,
            () = &mut stopping => return Ok(()),
            () = &mut timer => {
                if Instant::now() >= deadline {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                timer.as_mut().reset(deadline);
                continue;
            }
        };
        let before = input.len();
        let stays_open = answer_all(&mut session, &mut decoder, &mut input, &mut replies).await;
        session.release_key();
        stream.write_all_buf(&mut replies.bytes).await?;
        stream.flush().await?;
        if read == 0 || !stays_open {
            return stream.shutdown().await;
        }
        // The deadline moves only for a client that has been served, and only when a command starts
        // or ends. So a client cannot hold its connection by sending a byte now and then.
        if session.is_admitted() && (had_nothing || input.len() < before) {
            deadline = Instant::now() + if input.is_empty() { IDLE_IN_POOL } else { idle_timeout };
            // Moving the timer on every command would cost more than the command.
            if deadline < timer.deadline() {
                timer.as_mut().reset(deadline);
            }
        }
    }
}

/// Says whether the connection is to stay open.
async fn answer_all(
    session: &mut Session<'_>,
    decoder: &mut Decoder,
    input: &mut BytesMut,
    replies: &mut Replies,
) -> bool {
    session.check_token();
    loop {
        let length = match decoder.next_command(input) {
            Ok(None) => return true,
            Ok(Some(command)) if session.answer(&command, replies).await => command.length,
            Ok(Some(_)) => return false,
            Err(why) => {
                replies.error(&format!("ERR Protocol error: {why}"));
                return false;
            }
        };
        input.advance(length);
    }
}
