//! Reading a large file on one core while another works on what has been read.

use std::io::{self, Read};
use std::sync::mpsc;

use anyhow::Result;

const CHUNK_BYTES: usize = 128 << 10;
const BUFFERS: usize = 4;

/// Gives `each` all of `source`, in order, until it fails.
pub fn each_chunk(
    mut source: impl Read + Send,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    std::thread::scope(|scope| {
        let (send_filled, filled) = mpsc::channel::<io::Result<(Vec<u8>, usize)>>();
        let (send_emptied, emptied) = mpsc::channel();
        std::thread::Builder::new().spawn_scoped(scope, move || {
            let fresh = std::iter::repeat_with(|| vec![0; CHUNK_BYTES]).take(BUFFERS);
            for mut buffer in fresh.chain(emptied) {
                let read = source.read(&mut buffer).map(|length| (buffer, length));
                if matches!(read, Ok((_, 0))) || send_filled.send(read).is_err() {
                    return;
                }
            }
        })?;
        for read in filled {
            let (buffer, length) = read?;
            each(&buffer[..length])?;
            // The reader has gone once it has reached the end.
            let _ = send_emptied.send(buffer);
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_arrives_in_order() {
        let source: Vec<u8> =
            (0..3 * BUFFERS * CHUNK_BYTES + 1).map(|at| (at % 251) as u8).collect();
        let mut copy = Vec::new();
        each_chunk(source.as_slice(), |chunk| Ok(io::Write::write_all(&mut copy, chunk)?)).unwrap();
        assert!(copy == source);
    }

    #[test]
    fn an_error_on_either_side_ends_both() {
        let endless = each_chunk(io::repeat(0), |_| anyhow::bail!("enough"));
        assert_eq!(endless.unwrap_err().to_string(), "enough");
        let directory = std::fs::File::open("/").unwrap();
        assert!(each_chunk(directory, |_| Ok(())).is_err());
    }
}
