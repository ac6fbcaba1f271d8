"""The other ROS process in the tests. It runs under ROS's Python and does what arrives on its connection."""

import struct
import sys
import time
from importlib import import_module
from multiprocessing.connection import Connection

import rclpy
from lifecycle_msgs.msg import Transition
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message, serialize_message


def interface(name):
    package, kind, name = name.split("/")
    return getattr(import_module(f"{package}.{kind}"), name)


def qos(reliable, latched, depth):
    return QoSProfile(
        depth=depth,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )


class Peer:
    """Messages cross the connection as CDR, and cross ROS as the typed messages that any other node would use."""

    def __init__(self):
        self.node = rclpy.create_node("peer")
        self.entities, self.inboxes, self.clients = [], {}, {}

    def publisher(self, topic, kind, reliable=True, latched=False):
        self.entities.append(self.node.create_publisher(interface(kind), topic, qos(reliable, latched, 10)))
        return len(self.entities) - 1

    def subscription(self, topic, kind, reliable=True):
        inbox = self.inboxes[len(self.entities)] = []
        self.entities.append(self.node.create_subscription(interface(kind), topic, inbox.append, qos(reliable, 0, 50)))
        return len(self.entities) - 1

    def destroy(self, number):
        destroy = self.node.destroy_subscription if number in self.inboxes else self.node.destroy_publisher
        destroy(self.entities[number])

    def reset(self):
        for number in range(len(self.entities)):
            self.destroy(number)
        self.entities, self.inboxes = [], {}

    def listeners(self, number):
        return self.entities[number].get_subscription_count()

    def publish(self, number, data, raw=False):
        publisher = self.entities[number]
        publisher.publish(data if raw else deserialize_message(data, publisher.msg_type))

    def stream(self, number, data, stamps, period):
        """Publish one cloud under each stamp, and give the number of messages in each inbox after each."""
        began, counts = time.monotonic(), []
        for index, stamp in enumerate(stamps):
            while (left := began + index * period - time.monotonic()) > 0:
                rclpy.spin_once(self.node, timeout_sec=left)
            self.entities[number].publish(data[:4] + struct.pack("<iI", *divmod(stamp, 10**9)) + data[12:])
            rclpy.spin_once(self.node, timeout_sec=0)
            counts.append({key: len(inbox) for key, inbox in self.inboxes.items()})
        return counts

    def take(self, number):
        taken = [serialize_message(message) for message in self.inboxes[number]]
        self.inboxes[number].clear()
        return taken

    def topics(self, node, namespace):
        return [name for name, _ in self.node.get_publisher_names_and_types_by_node(node, namespace)]

    def call(self, service, kind, /, **fields):
        if service not in self.clients:
            self.clients[service] = self.node.create_client(interface(kind), service)
        client = self.clients[service]
        assert client.wait_for_service(60), service
        future = client.call_async(interface(kind).Request(**fields))
        rclpy.spin_until_future_complete(self.node, future, timeout_sec=120)
        return future.result()

    def set_parameter(self, node, name, value):
        """The reason for a refusal, or None."""
        parameter = Parameter(name, value=value).to_parameter_msg()
        (result,) = self.call(
            f"{node}/set_parameters", "rcl_interfaces/srv/SetParameters", parameters=[parameter]
        ).results
        return None if result.successful else result.reason

    def descriptions(self, node):
        names = self.call(f"{node}/list_parameters", "rcl_interfaces/srv/ListParameters").result.names
        described = self.call(f"{node}/describe_parameters", "rcl_interfaces/srv/DescribeParameters", names=names)
        return {descriptor.name: descriptor.description for descriptor in described.descriptors}

    def transition(self, node, label):
        request = {"transition": Transition(label=label)}
        return self.call(f"{node}/change_state", "lifecycle_msgs/srv/ChangeState", **request).success

    def request_transition(self, node, number):
        """Ask by number, as lifecycle managers do. Jazzy's rclpy gives no answer if the state has no such step."""
        kind = interface("lifecycle_msgs/srv/ChangeState")
        client = self.node.create_client(kind, f"{node}/change_state")
        assert client.wait_for_service(60)
        future = client.call_async(kind.Request(transition=Transition(id=number)))
        rclpy.spin_until_future_complete(self.node, future, timeout_sec=1)

    def state(self, node):
        return self.call(f"{node}/get_state", "lifecycle_msgs/srv/GetState").current_state.label


if __name__ == "__main__":
    connection = Connection(int(sys.argv[1]))
    rclpy.init(args=[])
    peer = Peer()
    while True:
        rclpy.spin_once(peer.node, timeout_sec=0.01)
        while connection.poll():
            method, arguments, options = connection.recv()
            connection.send(getattr(peer, method)(*arguments, **options))
