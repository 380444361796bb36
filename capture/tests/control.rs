//! Senders and their listener, taking turns in a fixed order.

use hsatrace_capture::control::{Command, Listener, Reply, Request};
use std::thread::sleep;
use std::time::Duration;

fn dump_numbered(number: &mut u32) -> Reply {
    *number += 1;
    Reply { dump: Some(number.to_string()), ..Reply::default() }
}

#[test]
fn senders_that_look_in_turn_each_get_one_answer_from_a_quick_listener() {
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("capture.htr");
    let mut listener = Listener::create(&capture).unwrap();
    let send = |_| Request::send(&capture, Command::Dump).unwrap();
    let (mut waiting, mut dumps, mut answers) = (Vec::from_iter((0..5).map(send)), 0, Vec::new());
    for _ in 0..20 {
        waiting.retain_mut(|request| {
            listener.serve(|_| dump_numbered(&mut dumps));
            request.reply().unwrap().map(|reply| answers.extend(reply.dump)).is_none()
        });
    }
    answers.sort();
    assert_eq!(answers, ["1", "2", "3", "4", "5"]);
}

#[test]
fn a_reply_whose_sender_was_killed_does_not_keep_others_out() {
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("capture.htr");
    let mut listener = Listener::create(&capture).unwrap();
    let mut overtaken = Request::send(&capture, Command::Dump).unwrap();
    std::mem::forget(Request::send(&capture, Command::Dump).unwrap());
    let mut dumps = 0;
    let reply = (0..1000).find_map(|_| {
        listener.serve(|_| dump_numbered(&mut dumps));
        sleep(Duration::from_millis(10));
        overtaken.reply().unwrap()
    });
    assert_eq!(reply.unwrap().dump.unwrap(), "2");
}

#[test]
fn a_dump_whose_reply_was_wiped_by_many_status_requests_is_made_once() {
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("capture.htr");
    let (mut listener, mut dumps) = (Listener::create(&capture).unwrap(), 0);
    let mut dump = Request::send(&capture, Command::Dump).unwrap();
    listener.serve(|_| dump_numbered(&mut dumps));
    for _ in 0..200 {
        let _status = Request::send(&capture, Command::Status).unwrap();
        listener.serve(|_| Reply::default());
    }
    assert_eq!(dump.reply().unwrap(), None);
    listener.serve(|_| dump_numbered(&mut dumps));
    assert_eq!(dump.reply().unwrap().unwrap().dump.unwrap(), "1");
}
