//! Connects confined code's sockets on its behalf.
//!
//! If the kernel went on with a `connect` that the supervisor had approved, another thread could
//! change the address in between. So the supervisor copies the address and makes the call itself.
//! For that it needs the socket, and container runtimes forbid taking one with `pidfd_getfd`. So it
//! also makes each socket, and holds a copy until the socket is connected.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, AF_UNSPEC, SOCK_DGRAM, SOCK_STREAM};
use rustix::fs::{OFlags, fcntl_getfl, fstat, stat};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::Rules;
use super::caller::{Caller, OwnFile};
use super::sys::{Answer, Listener};

/// Nothing says when a socket is closed unconnected, so the oldest copies are dropped.
const NEW_HELD: usize = 128;
/// A resolver connects one UDP socket to several addresses in turn.
const CONNECTED_HELD: usize = 8;
/// How many blocking calls may each have a thread.
const THREADS: usize = 64;

pub(crate) struct Sockets {
    listener: Arc<Listener>,
    rules: Arc<Rules>,
    new: Held<NEW_HELD>,
    connected: Held<CONNECTED_HELD>,
}

struct Socket {
    fd: OwnedFd,
    /// Its device and its inode.
    identity: (u64, u64),
    is_stream: bool,
}

enum Destination {
    Internet(SocketAddr),
    Local(OwnFile),
    /// Ends a UDP socket's association.
    None,
}

#[derive(Default)]
struct Held<const MAX: usize>(Mutex<VecDeque<Arc<Socket>>>);

impl Sockets {
    pub(crate) fn new(listener: Arc<Listener>, rules: Arc<Rules>) -> Self {
        Self { listener, rules, new: Held::default(), connected: Held::default() }
    }

    pub(crate) fn open(&self, caller: &Caller<'_>) {
        let [family, kind, protocol] = [0, 1, 2].map(|index| caller.number(index));
        let flags = SocketFlags::from_bits_retain(kind.cast_unsigned() & !0xf);
        let answer = match (family, kind & 0xf, protocol) {
            (AF_INET | AF_INET6, kind @ SOCK_STREAM, 0 | libc::IPPROTO_TCP)
            | (AF_INET | AF_INET6, kind @ SOCK_DGRAM, 0 | libc::IPPROTO_UDP)
            | (AF_UNIX, kind @ SOCK_STREAM, 0) => match Socket::new(family, kind, flags) {
                Ok(socket) => {
                    let (id, closes) = (caller.call.id, flags.contains(SocketFlags::CLOEXEC));
                    if self.listener.answer_with(id, socket.fd.as_fd(), closes) {
                        return self.new.add(socket.into());
                    }
                    Err(Errno::MFILE)
                }
                Err(errno) => Err(errno),
            },
            // The C library lists the machine's addresses before it resolves a name.
            (AF_NETLINK, _, libc::NETLINK_ROUTE) => Ok(Answer::Continue),
            _ => Err(Errno::PROTONOSUPPORT),
        };
        self.listener.answer(caller.call.id, answer);
    }

    /// Lets go of a socket that is to listen, since a copy would keep its port in use.
    pub(crate) fn bind(&self, caller: &Caller<'_>) {
        if let Some(socket) = self.find(caller).ok().filter(|socket| socket.is_stream) {
            self.new.remove(&socket);
        }
        self.listener.answer(caller.call.id, Ok(Answer::Continue));
    }

    pub(crate) fn connect(self: &Arc<Self>, caller: &Caller<'_>) {
        let id = caller.call.id;
        let (destination, socket) =
            match self.destination(caller).and_then(|to| Ok((to, self.find(caller)?))) {
                Ok(found) => found,
                Err(errno) => {
                    self.listener.answer(id, Err(errno));
                    return;
                }
            };
        let blocks = fcntl_getfl(&socket.fd).is_ok_and(|flags| !flags.contains(OFlags::NONBLOCK));
        let takes_thread = blocks && socket.is_stream && Arc::strong_count(self) <= THREADS;
        let this = self.clone();
        let finish = move || this.finish(id, socket, &destination);
        if !takes_thread {
            finish();
        } else if std::thread::Builder::new().spawn(finish).is_err() {
            self.listener.answer(id, Err(Errno::AGAIN));
        }
    }

    fn finish(&self, id: u64, socket: Arc<Socket>, destination: &Destination) {
        let connected = match destination {
            Destination::Internet(address) => net::connect(&socket.fd, address),
            Destination::Local(file) => {
                SocketAddrUnix::new(file.path()).and_then(|it| net::connect(&socket.fd, &it))
            }
            Destination::None => net::connect_unspec(&socket.fd),
        };
        let is_heard = self.listener.answer(id, connected.map(|()| Answer::Done));
        let has_begun =
            matches!(connected, Ok(()) | Err(Errno::INPROGRESS | Errno::ALREADY | Errno::ISCONN));
        // A copy would keep the connection open when its owner closes it.
        if is_heard && has_begun && self.new.remove(&socket) && !socket.is_stream {
            self.connected.add(socket);
        }
    }

    /// Where the caller wants to connect to, if it may.
    fn destination(&self, caller: &Caller<'_>) -> Result<Destination> {
        let length = usize::try_from(caller.number(2)).map_err(|_| Errno::INVAL)?;
        let bytes = caller.bytes(1, length.min(size_of::<libc::sockaddr_storage>()))?;
        let port = || field(&bytes, 2).map(u16::from_be_bytes);
        let address = match u16::from_ne_bytes(field(&bytes, 0)?).into() {
            AF_INET => SocketAddr::from((Ipv4Addr::from(field(&bytes, 4)?), port()?)),
            AF_INET6 => {
                let scope = field(&bytes, 24).map_or(0, u32::from_ne_bytes);
                SocketAddrV6::new(Ipv6Addr::from(field(&bytes, 8)?), port()?, 0, scope).into()
            }
            // An abstract address starts with a NUL, and is in nobody's folder.
            AF_UNIX if field(&bytes, 2)? != [0] => {
                let path = caller.path_from(libc::AT_FDCWD, &bytes[2..]);
                return OwnFile::open(&path, &self.rules.writable).map(Destination::Local);
            }
            AF_UNSPEC => return Ok(Destination::None),
            _ => return Err(Errno::ACCESS),
        };
        let is_allowed = self.rules.network.allows(address);
        is_allowed.then_some(Destination::Internet(address)).ok_or(Errno::ACCESS)
    }

    /// The socket in the call's first argument. One that is no longer held has been connected.
    fn find(&self, caller: &Caller<'_>) -> Result<Arc<Socket>> {
        let file = stat(caller.descriptor(caller.number(0))).map_err(|_| Errno::BADF)?;
        let identity = (file.st_dev, file.st_ino);
        self.new.find(identity).or_else(|| self.connected.find(identity)).ok_or(Errno::ISCONN)
    }
}

impl Socket {
    fn new(family: i32, kind: i32, flags: SocketFlags) -> Result<Self> {
        let (family, is_stream) = (AddressFamily::from_raw(family as _), kind == SOCK_STREAM);
        let kind = SocketType::from_raw(kind.cast_unsigned());
        let fd = net::socket_with(family, kind, flags | SocketFlags::CLOEXEC, None)?;
        let file = fstat(&fd)?;
        Ok(Self { fd, identity: (file.st_dev, file.st_ino), is_stream })
    }
}

impl<const MAX: usize> Held<MAX> {
    fn add(&self, socket: Arc<Socket>) {
        let mut all = self.all();
        all.push_front(socket);
        all.truncate(MAX);
    }

    fn find(&self, identity: (u64, u64)) -> Option<Arc<Socket>> {
        self.all().iter().find(|it| it.identity == identity).cloned()
    }

    fn remove(&self, socket: &Socket) -> bool {
        let mut all = self.all();
        let index = all.iter().position(|it| it.identity == socket.identity);
        index.and_then(|index| all.remove(index)).is_some()
    }

    fn all(&self) -> MutexGuard<'_, VecDeque<Arc<Socket>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn field<const N: usize>(address: &[u8], offset: usize) -> Result<[u8; N]> {
    address.get(offset..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::INVAL)
}
