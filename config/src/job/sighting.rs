//! How far the processes under a launcher got towards being traced, so that it can say why there
//! is no capture. They tell it through abstract sockets, which leave no file and never block.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// An address holds 107 bytes, and a launcher's id ends with what is unique in it.
const ID_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sighting {
    /// The HSA runtime's library is in the process.
    RuntimeLoaded,
    /// The runtime was started, and never called the tracer.
    TracerSkipped,
    TracerCalled,
}

impl Sighting {
    pub fn report(self, launcher: &str) -> io::Result<()> {
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        socket.send_to_addr(&[], &self.address(launcher)?).map(drop)
    }

    /// One each, so that many of one kind cannot crowd out another.
    fn address(self, launcher: &str) -> io::Result<SocketAddr> {
        let id = &launcher.as_bytes()[launcher.len().saturating_sub(ID_BYTES)..];
        SocketAddr::from_abstract_name([format!("hsatrace-{self:?}-").as_bytes(), id].concat())
    }
}

pub struct Lookout([(Sighting, UnixDatagram); 3]);

impl Lookout {
    pub fn new(launcher: &str) -> io::Result<Self> {
        let listen = |sighting: Sighting| {
            let socket = UnixDatagram::bind_addr(&sighting.address(launcher)?)?;
            socket.set_nonblocking(true).map(|()| (sighting, socket))
        };
        use Sighting::*;
        Ok(Self([listen(TracerCalled)?, listen(TracerSkipped)?, listen(RuntimeLoaded)?]))
    }

    pub fn furthest(self) -> Option<Sighting> {
        self.0.into_iter().find(|(_, socket)| socket.recv(&mut []).is_ok()).map(|(it, _)| it)
    }
}
