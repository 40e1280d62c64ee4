use std::path::Path;

use super::*;
use crate::cache::CacheFolder;

fn open(root: &Path, capacity: u64) -> Arc<Store> {
    Store::open(Claim::take(CacheFolder::new(root)).unwrap(), capacity, Arc::new(Metrics::new())).unwrap()
}

/// Stores ten bytes of `letter`.
fn put(store: &Arc<Store>, letter: u8) -> Digest {
    let digest = Digest::of(&[letter; 10]);
    store.put(&digest, &[letter; 10]).unwrap();
    digest
}

fn path_of(store: &Store, digest: &Digest) -> PathBuf {
    store.claim.folder.object_path(digest)
}

fn standing(store: &Store, digest: &Digest) -> Option<Standing> {
    store.get(digest).map(|object| object.standing)
}

#[test]
fn the_least_recently_used_goes_and_reservations_count() {
    let root = tempfile::tempdir().unwrap();
    let store = open(root.path(), 30);
    let [a, b, c] = [b'a', b'b', b'c'].map(|letter| put(&store, letter));
    store.touch(&a);
    let arriving = store.reserve(&Digest::of(b"other"), 10).unwrap();
    assert_eq!([&a, &b, &c].map(|digest| path_of(&store, digest).exists()), [true, false, true]);

    assert!(store.reserve(&Digest::of(b"too large"), 21).is_err());
    assert_eq!([&a, &c].map(|digest| store.touch(digest)), [Some(10); 2], "nothing goes for what cannot fit");
    drop(arriving);
    assert_eq!(store.metrics.cache_bytes.get(), 20);
}

#[test]
fn an_object_of_unknown_size_takes_only_what_it_turns_out_to_need() {
    let root = tempfile::tempdir().unwrap();
    let store = open(root.path(), 30);
    let digest = Digest::of(b"twelve bytes");
    let mut partial = store.reserve(&digest, 10).unwrap();
    let other = put(&store, b'a');
    assert_eq!(partial.grow_to(11, 15).unwrap(), 15);
    assert_eq!((partial.grow_to(20, 25).unwrap(), store.touch(&other)), (20, Some(10)), "nothing goes for a wish");
    assert!(partial.grow_to(31, 31).is_err());
    (&*partial.file).write_all(b"twelve bytes").unwrap();
    partial.commit(12).unwrap();
    assert_eq!((store.touch(&digest), store.metrics.cache_bytes.get()), (Some(12), 22));
}

#[test]
fn a_write_breaks_the_seal_also_while_no_mirror_runs() {
    let root = tempfile::tempdir().unwrap();
    let store = open(root.path(), 100);
    let [kept, changed, cut] = [b'a', b'b', b'c'].map(|letter| put(&store, letter));
    assert_eq!(standing(&store, &changed), Some(Standing::Verified));
    fs::write(path_of(&store, &changed), [b'x'; 10]).unwrap();
    assert_eq!(standing(&store, &changed), Some(Standing::Unknown));
    let cut_path = path_of(&store, &cut);
    drop(store);

    fs::write(cut_path, "c").unwrap();
    let store = open(root.path(), 100);
    let standings = [&kept, &changed, &cut].map(|digest| standing(&store, digest));
    assert_eq!(standings, [Some(Standing::Sealed), Some(Standing::Unknown), Some(Standing::Unknown)]);
}

#[test]
fn a_late_verdict_on_an_old_file_spares_its_replacement() {
    let root = tempfile::tempdir().unwrap();
    let store = open(root.path(), 100);
    let digest = put(&store, b'a');
    fs::write(path_of(&store, &digest), [b'x'; 10]).unwrap();
    let damaged = store.get(&digest).unwrap();
    put(&store, b'a');
    store.reject(&digest, &damaged);
    assert_eq!(fs::read(path_of(&store, &digest)).unwrap(), [b'a'; 10]);
}

#[test]
fn a_file_that_cannot_be_deleted_still_counts_and_is_tried_again() {
    let root = tempfile::tempdir().unwrap();
    let store = open(root.path(), 20);
    let [stuck, other] = [b'a', b'b'].map(|letter| put(&store, letter));
    // Even root cannot unlink a folder.
    let path = path_of(&store, &stuck);
    fs::remove_file(&path).unwrap();
    fs::create_dir(&path).unwrap();

    put(&store, b'c');
    assert_eq!((store.touch(&other), store.metrics.cache_bytes.get()), (None, 20));
    assert!(store.reserve(&Digest::of(b"large"), 20).is_err());

    fs::remove_dir(&path).unwrap();
    fs::write(&path, [b'a'; 10]).unwrap();
    assert!(store.reserve(&Digest::of(b"large"), 20).is_ok());
    assert!(!path.exists());
}
