//! A bounded cache in memory, for any number of threads.
//!
//! moka is compiled anew for each pair of key and value types, at several seconds a pair, and we have some thirty. So
//! it holds both as `dyn Any` and is compiled once, and [`Cache`] puts the types back.

use std::any::Any;
use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use moka::policy::EvictionPolicy;

type AnyValue = Arc<dyn Any + Send + Sync>;
type Weigher = Box<dyn Fn(&AnyKey, &AnyValue) -> u32 + Send + Sync>;

/// How much a cache holds, and for how long.
#[derive(Debug, Clone, Copy)]
pub struct Bounds {
    capacity: u64,
    lifetime: Option<Duration>,
    max_idle: Option<Duration>,
    is_lru: bool,
}

impl Bounds {
    /// At most `capacity` entries, or with [`Cache::weighed`] that much weight.
    pub fn of(capacity: u64) -> Self {
        Self { capacity, lifetime: None, max_idle: None, is_lru: false }
    }

    /// An entry goes this long after it was put in.
    #[must_use]
    pub fn lifetime(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }

    /// An entry goes this long after its last use.
    #[must_use]
    pub fn max_idle(self, max_idle: Duration) -> Self {
        Self { max_idle: Some(max_idle), ..self }
    }

    /// A full cache takes every new entry, and drops the least recently used. By default it keeps the most used.
    #[must_use]
    pub fn lru(self) -> Self {
        Self { is_lru: true, ..self }
    }
}

/// Values by key. Clones share their entries.
#[derive(Clone)]
pub struct Cache<K, V> {
    untyped: Untyped,
    hasher: RandomState,
    types: PhantomData<fn(K) -> V>,
}

impl<K: Hash + Eq + Send + Sync + 'static, V: Clone + Send + Sync + 'static> Cache<K, V> {
    /// Each entry counts as one.
    pub fn new(bounds: Bounds) -> Self {
        Self::with(Untyped::new(bounds, None))
    }

    /// Each entry counts as what `weigh` says, such as its bytes.
    pub fn weighed(bounds: Bounds, weigh: impl Fn(&K, &V) -> usize + Send + Sync + 'static) -> Self {
        let weigh = move |key: &AnyKey, value: &AnyValue| {
            u32::try_from(weigh(typed(&*key.value), typed(&**value))).unwrap_or(u32::MAX)
        };
        Self::with(Untyped::new(bounds, Some(Box::new(weigh))))
    }

    fn with(untyped: Untyped) -> Self {
        Self { untyped, hasher: RandomState::new(), types: PhantomData }
    }

    /// The value, which counts as a use of it.
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.look_up(key, Untyped::get).map(|value| typed::<V>(&*value).clone())
    }

    /// Whether there is a value, which does not count as a use of it.
    pub fn contains_key<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.look_up(key, Untyped::contains_key)
    }

    /// Takes the entry out, if there is one.
    pub fn remove<Q: Hash + Eq + ?Sized>(&self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.look_up(key, Untyped::remove);
    }

    /// Adds or replaces an entry.
    pub fn insert(&self, key: K, value: V) {
        self.untyped.insert(self.any_key(key), Arc::new(value));
    }

    /// The value, or else a new one from `make`. Of callers who come together, only one makes it.
    pub fn get_with(&self, key: K, make: impl FnOnce() -> V) -> V {
        let value = self.untyped.get_with(self.any_key(key), Box::new(|| Arc::new(make())));
        typed::<V>(&*value).clone()
    }

    /// Every value, in no order.
    pub fn values(&self) -> Vec<V> {
        self.untyped.values().iter().map(|value| typed::<V>(&**value).clone()).collect()
    }

    fn any_key(&self, key: K) -> AnyKey {
        let equals = |one: &dyn Any, other: &dyn Any| typed::<K>(one) == typed::<K>(other);
        AnyKey { hash: self.hasher.hash_one(&key), value: Box::new(key), equals }
    }

    fn look_up<Q: Hash + Eq + ?Sized, T>(&self, key: &Q, act: fn(&Untyped, &Probe<'_>) -> T) -> T
    where
        K: Borrow<Q>,
    {
        let matches = |other: &dyn Any| typed::<K>(other).borrow() == key;
        act(&self.untyped, &Probe { hash: self.hasher.hash_one(key), matches: &matches })
    }
}

fn typed<T: 'static>(value: &dyn Any) -> &T {
    value.downcast_ref().expect("a cache holds only its own types")
}

struct AnyKey {
    hash: u64,
    value: Box<dyn Any + Send + Sync>,
    equals: fn(&dyn Any, &dyn Any) -> bool,
}

impl Hash for AnyKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl PartialEq for AnyKey {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash && (self.equals)(&*self.value, &*other.value)
    }
}

impl Eq for AnyKey {}

/// A borrowed key, so that a look-up allocates nothing.
struct Probe<'a> {
    hash: u64,
    matches: &'a dyn Fn(&dyn Any) -> bool,
}

impl Hash for Probe<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl moka::Equivalent<AnyKey> for Probe<'_> {
    fn equivalent(&self, key: &AnyKey) -> bool {
        self.hash == key.hash && (self.matches)(&*key.value)
    }
}

/// None of its methods may be generic, or moka would be compiled again in each caller.
#[derive(Clone)]
struct Untyped(moka::sync::Cache<AnyKey, AnyValue>);

impl Untyped {
    fn new(bounds: Bounds, weigher: Option<Weigher>) -> Self {
        let mut builder = moka::sync::Cache::builder().max_capacity(bounds.capacity);
        if let Some(lifetime) = bounds.lifetime {
            builder = builder.time_to_live(lifetime);
        }
        if let Some(max_idle) = bounds.max_idle {
            builder = builder.time_to_idle(max_idle);
        }
        if bounds.is_lru {
            builder = builder.eviction_policy(EvictionPolicy::lru());
        }
        if let Some(weigher) = weigher {
            builder = builder.weigher(weigher);
        }
        Self(builder.build())
    }

    fn get(&self, key: &Probe<'_>) -> Option<AnyValue> {
        self.0.get(key)
    }

    fn contains_key(&self, key: &Probe<'_>) -> bool {
        self.0.contains_key(key)
    }

    fn remove(&self, key: &Probe<'_>) {
        self.0.invalidate(key);
    }

    fn insert(&self, key: AnyKey, value: AnyValue) {
        self.0.insert(key, value);
    }

    fn get_with(&self, key: AnyKey, make: Box<dyn FnOnce() -> AnyValue + '_>) -> AnyValue {
        self.0.get_with(key, make)
    }

    fn values(&self) -> Vec<AnyValue> {
        // Entries past the bounds are otherwise dropped only in passing.
        self.0.run_pending_tasks();
        self.0.iter().map(|(_, value)| value).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_found_by_its_own_key_in_any_borrowed_form() {
        let cache: Cache<String, u8> = Cache::new(Bounds::of(10));
        cache.insert("a".into(), 1);
        assert_eq!([cache.get_with("a".into(), || 9), cache.get_with("b".into(), || 2)], [1, 2]);
        assert_eq!(["a", "b", "c"].map(|key| cache.get(key)), [Some(1), Some(2), None]);
        cache.insert("a".into(), 3);
        cache.clone().remove("b");
        assert_eq!((cache.values(), cache.contains_key("a"), cache.contains_key("b")), (vec![3], true, false));
    }

    #[test]
    fn a_full_cache_stays_within_its_weight_and_by_lru_keeps_the_newest() {
        let cache: Cache<u8, Vec<u8>> = Cache::weighed(Bounds::of(1000).lru(), |_, value: &Vec<u8>| value.len());
        for number in 0..100 {
            cache.insert(number, vec![number; 100]);
        }
        assert_eq!(cache.values().len(), 10);
        assert!(cache.contains_key(&99));
    }

    #[test]
    fn an_entry_whose_time_is_up_is_gone() {
        for bounds in [Bounds::of(10).lifetime(Duration::ZERO), Bounds::of(10).max_idle(Duration::ZERO)] {
            let cache = Cache::new(bounds);
            cache.insert(1, 1);
            assert_eq!(cache.get(&1), None);
        }
    }
}
