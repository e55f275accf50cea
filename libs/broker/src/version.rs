//! Refuses a RabbitMQ that is too old. Version 3 reads a delivery limit of -1 as "drop at once", so
//! listing the dead letters would destroy them.
//!
//! lapin does not keep the server's greeting, which has the version. So this asks for another.

use std::error::Error;
use std::io::{Read, Write};
use std::time::Duration;

use lapin::tcp::{AMQPUriTcpExt, HandshakeError, OwnedTLSConfig};
use lapin::uri::AMQPUri;

const OLDEST: u32 = 4;
const PROTOCOL_HEADER: &[u8] = b"AMQP\x00\x00\x09\x01";
/// A field's name with its length, and the type of its value. Four bytes of length follow.
const VERSION_FIELD: &[u8] = b"\x07versionS";

/// The server's version, if that is too old. It blocks.
pub(crate) fn too_old(node: &AMQPUri, tls: &OwnedTLSConfig, timeout: Duration) -> Option<String> {
    older_version(&greeting(node, tls, timeout).ok()?)
}

fn greeting(
    node: &AMQPUri,
    tls: &OwnedTLSConfig,
    timeout: Duration,
) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut connected = node.connect_with_config(tls.as_ref());
    while let Err(HandshakeError::WouldBlock(unfinished)) = connected {
        connected = unfinished.handshake();
    }
    let mut stream = connected?;
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.write_all(PROTOCOL_HEADER).and_then(|()| stream.flush())?;
    let mut head = [0; 7];
    stream.read_exact(&mut head)?;
    let mut frame = vec![0; u16::from_be_bytes([head[5], head[6]]).into()];
    stream.read_exact(&mut frame)?;
    Ok(frame)
}

fn older_version(greeting: &[u8]) -> Option<String> {
    let at = greeting.windows(VERSION_FIELD.len()).position(|it| it == VERSION_FIELD)?;
    let (length, rest) = greeting[at + VERSION_FIELD.len()..].split_first_chunk()?;
    let version = str::from_utf8(rest.get(..u32::from_be_bytes(*length) as usize)?).ok()?;
    (version.split('.').next()?.parse::<u32>().ok()? < OLDEST).then(|| version.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_version_before_4_is_too_old() {
        let greeting = |version: &str| {
            let length = (version.len() as u32).to_be_bytes();
            [b"\x07productS\0\0\0\x08RabbitMQ", VERSION_FIELD, &length, version.as_bytes(), b"\0"]
                .concat()
        };
        assert_eq!(older_version(&greeting("3.13.7")).as_deref(), Some("3.13.7"));
        assert_eq!(["4.0.0", "10.1"].map(|it| older_version(&greeting(it))), [None, None]);
    }
}
