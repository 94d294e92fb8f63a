//! Collections that other allocators made, and go on using.

use leaf_mongo::{
    Key, MongoStore,
    backend::{Change, Request, SegmentStore},
};
use leaf_testkit::{assert_shares_a_counter, list_all, new_counter, take, with_options};
use mongodb::{
    bson::{Bson, doc},
    options::ReturnDocument,
};

use crate::fresh_collection;

#[tokio::test]
async fn cosid_is_shared() {
    let (cosid, url) = fresh_collection().await;
    cosid
        .insert_one(doc! { "_id": "shop.order", "lastMaxId": 0i64, "lastFetchTime": 0i64 })
        .await
        .unwrap();
    let store = MongoStore::connect(with_options(&url, "leaf_layout=cosid")).await.unwrap();
    assert_eq!(take(&store, &new_counter(&store, 1, 1).await, 2).await, 1..3);
    assert_shares_a_counter(store, "shop.order", async || {
        let add = cosid.find_one_and_update(
            doc! { "_id": "shop.order" },
            doc! { "$inc": { "lastMaxId": 10i64 } },
        );
        let after = add.return_document(ReturnDocument::After).await.unwrap().unwrap();
        let last = after.get_i64("lastMaxId").unwrap();
        last - 9..last + 1
    })
    .await;
}

#[tokio::test]
async fn custom_fields_are_shared_with_a_writer_that_goes_by_a_version() {
    let (counters, url) = fresh_collection().await;
    counters.insert_one(doc! { "model": "a", "seq": 1i64, "size": 10, "v": 0 }).await.unwrap();
    let options = "leaf_layout=custom&leaf_key_column=model&leaf_counter_column=seq\
                   &leaf_step_column=size&leaf_counter_holds=next_free&leaf_version_column=v";
    let store = MongoStore::connect(with_options(&url, options)).await.unwrap();
    new_counter(&store, 1, 5).await;
    let steps: Vec<_> = list_all(&store, 1).await.iter().map(|counter| counter.step()).collect();
    assert_eq!(steps, [Some(10), Some(5)]);
    assert_shares_a_counter(store, "a", async || {
        loop {
            let found = counters.find_one(doc! { "model": "a" }).await.unwrap().unwrap();
            let next = found.get_i64("seq").unwrap();
            let version = found.get_i32("v").unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
            let write = doc! { "$set": { "seq": next + 10, "v": version + 1 } };
            if counters
                .update_one(doc! { "model": "a", "v": version }, write)
                .await
                .unwrap()
                .modified_count
                == 1
            {
                return next..next + 10;
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_counter_keeps_its_type_while_it_fits() {
    let (guid, url) = fresh_collection().await;
    let store = MongoStore::connect(with_options(&url, "leaf_layout=guid")).await.unwrap();
    let kinds = [
        ("int", Bson::Int32 as fn(i32) -> Bson),
        ("long", |n| Bson::Int64(n.into())),
        ("double", |n| Bson::Double(n.into())),
    ];
    for (name, number) in kinds {
        guid.insert_one(doc! { "idtype": name, "nextid": number(0) }).await.unwrap();
        let stored = async || {
            guid.find_one(doc! { "idtype": name }).await.unwrap().unwrap().remove("nextid")
        };
        let key = Key::new(name).unwrap();
        store.update(&key, &Change::default().with_next_id(101)).await.unwrap();
        take(&store, &key, 5).await;
        store.reserve_many(&[Request::new(key.clone(), 5)]).await.unwrap().remove(0).unwrap();
        assert_eq!(stored().await, Some(number(110)));
        store.update(&key, &Change::default().with_next_id(1 << 60)).await.unwrap();
        assert_eq!(stored().await, Some(Bson::Int64((1 << 60) - 1)));
    }
}
