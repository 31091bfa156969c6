//! Stands between a client and a server, and loses the answers to some requests that the server has carried out.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::spawn;

/// Loses the answer to every third request that has `mark` in it. Returns its port, and the count of such requests.
pub fn losing_answers(server: u16, mark: &'static [u8]) -> (u16, Arc<AtomicUsize>) {
    let (listener, seen) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let handles = (listener.local_addr().unwrap().port(), Arc::clone(&seen));
    spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            let Ok(server) = TcpStream::connect(("127.0.0.1", server)) else { continue };
            let (is_doomed, seen) = (Arc::new(AtomicBool::new(false)), Arc::clone(&seen));
            let doom = Arc::clone(&is_doomed);
            relay(&client, &server, move |request| {
                if request.windows(mark.len()).any(|part| part == mark) && seen.fetch_add(1, SeqCst) % 3 == 0 {
                    doom.store(true, SeqCst);
                }
                true
            });
            relay(&server, &client, move |_| !is_doomed.load(SeqCst));
        }
    });
    handles
}

fn relay(from: &TcpStream, to: &TcpStream, mut passes: impl FnMut(&[u8]) -> bool + Send + 'static) {
    let (mut from, mut to, mut buffer) = (from.try_clone().unwrap(), to.try_clone().unwrap(), vec![0; 1 << 16]);
    to.set_nodelay(true).unwrap();
    spawn(move || {
        while let Ok(count @ 1..) = from.read(&mut buffer)
            && passes(&buffer[..count])
            && to.write_all(&buffer[..count]).is_ok()
        {}
        let _ = to.shutdown(Shutdown::Both);
    });
}
