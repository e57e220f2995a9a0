apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaConnector
metadata:
  name: shop
  labels:
    strimzi.io/cluster: connect
spec:
  class: io.debezium.connector.mongodb.MongoDbConnector
  tasksMax: 1
  config:
    mongodb.connection.string: mongodb://db1:27017,db2:27017/?replicaSet=rs0
    mongodb.user: cdc
    mongodb.password: ${file:/secrets/mongo.properties:password}
    topic.prefix: prod
    collection.include.list: shop\.orders,shop\.café_.*
    tombstones.on.delete: false
    heartbeat.interval.ms: 10000
    key.converter: org.apache.kafka.connect.json.JsonConverter
    value.converter: org.apache.kafka.connect.json.JsonConverter
    value.converter.schemas.enable: false
