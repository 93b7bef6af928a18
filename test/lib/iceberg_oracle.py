"""pyiceberg's answers, for the tests to compare with. Prints one item a line.

  buckets SEED COUNT   SQL type, value, number of buckets and bucket, as CSV
  tables SEED COUNT    table-metadata files
  read FILE            what pyiceberg sees in each file or request in FILE
"""

import csv
import datetime
import decimal
import itertools
import json
import random
import sys
import uuid

from pyiceberg import transforms, types
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import (TableMetadataUtil, TableMetadataV1,
                                      TableMetadataV2)
from pyiceberg.table.sorting import (NullOrder, SortDirection, SortField,
                                     SortOrder)

EPOCH = datetime.datetime(1970, 1, 1)
DAY = 86400 * 10**6
DAYS = (-719162, 2932896)  # the years 1 to 9999
BUCKET_COUNTS = (7, 16, 2**31 - 1)

# pyiceberg gives these unscaled decimals one byte more than the specification.
OVERLONG = {-2**(8 * size - 1) for size in range(1, 17)}


def integer(bits):
    """Of any size, and often at the edge of a number of bytes."""
    size = random.randrange(bits)
    if random.random() < 0.2:
        return random.choice((2**size - 1, -2**size))
    return random.randrange(-2**size, 2**size)


def string():
    planes = ((32, 127), (0xA0, 0x800), (0x800, 0xD800), (0x10000, 0x110000))
    return ''.join(chr(random.randrange(*random.choice(planes)))
                   for _ in range(random.randrange(12)))


def decimal_sample(precision, scale):
    unscaled = integer((10**precision).bit_length())
    value = decimal.Decimal(f'{unscaled + (unscaled in OVERLONG)}e-{scale}')
    return (f'numeric({precision},{scale})',
            types.DecimalType(precision, scale), value, str(value))


def samples():
    """One of each: SQL type, Iceberg type, value for pyiceberg, SQL text."""
    for name, kind, bits in (('smallint', types.IntegerType(), 16),
                             ('integer', types.IntegerType(), 32),
                             ('bigint', types.LongType(), 64)):
        number = integer(bits)
        yield name, kind, number, number
    for precision, scale in ((9, 2), (18, 0), (38, 10), (38, 38)):
        yield decimal_sample(precision, scale)

    days, micros = random.randint(*DAYS), random.randrange(DAY)
    moment = EPOCH + datetime.timedelta(days=days, microseconds=micros)
    instant = days * DAY + micros
    yield 'date', types.DateType(), days, moment.date()
    yield 'time', types.TimeType(), micros, moment.time()
    yield 'timestamp', types.TimestampType(), instant, moment
    yield ('timestamptz', types.TimestamptzType(), instant - DAY // 12,
           f'{moment}+02')

    text, data = string(), random.randbytes(random.randrange(40))
    identifier = uuid.UUID(int=random.getrandbits(128))
    yield 'text', types.StringType(), text, text
    yield 'uuid', types.UUIDType(), identifier, identifier
    yield 'bytea', types.BinaryType(), data, '\\x' + data.hex()


def print_buckets(count):
    out = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL)
    for _ in range(count):
        for name, kind, value, text in samples():
            for n in BUCKET_COUNTS:
                bucket = transforms.BucketTransform(n).transform(kind)(value)
                out.writerow((name, text, n, bucket))


def any_type(ids, depth):
    def flag():
        return random.random() < 0.5

    shape = random.randrange(7) if depth < 4 else None
    if shape == 0:
        return types.StructType(*fields(ids, depth + 1))
    if shape == 1:
        return types.ListType(next(ids), any_type(ids, depth + 1), flag())
    if shape == 2:
        return types.MapType(next(ids), any_type(ids, depth + 1),
                             next(ids), any_type(ids, depth + 1), flag())
    return random.choice((
        types.BooleanType(), types.IntegerType(), types.LongType(),
        types.FloatType(), types.DoubleType(), types.DateType(),
        types.TimeType(), types.TimestampType(), types.TimestamptzType(),
        types.StringType(), types.UUIDType(), types.BinaryType(),
        types.FixedType(random.randint(1, 20)),
        types.DecimalType(random.randint(9, 38), random.randint(0, 9))))


def fields(ids, depth):
    return [types.NestedField(next(ids), f'{string()}{n}',
                              any_type(ids, depth), random.random() < 0.5,
                              doc=string() or None)
            for n in range(random.randint(1, 5 if depth else 9))]


def terms(columns, choices):
    """Each transform on a different column that can have it."""
    for column, transform in zip(random.sample(columns, len(columns)),
                                 random.sample(choices, 3)):
        if column.field_type.is_primitive and transform.can_transform(
                column.field_type):
            yield column.field_id, transform


def any_table():
    ids = iter(random.sample(range(1, 5000), 4999))
    columns = fields(ids, 0)
    choices = [transforms.IdentityTransform(), transforms.BucketTransform(3),
               transforms.TruncateTransform(5), transforms.YearTransform(),
               transforms.HourTransform(), transforms.VoidTransform()]
    keys = [column.field_id for column in columns if column.required and str(
        column.field_type) in ('int', 'long', 'string', 'uuid', 'date')]
    schema = Schema(*columns, schema_id=3, identifier_field_ids=keys)
    spec = PartitionSpec(*(
        PartitionField(source, number, transform, f'p{number}')
        for number, (source, transform)
        in zip(itertools.count(1000), terms(columns, choices))), spec_id=2)
    sort = [SortField(source, transform, random.choice(list(SortDirection)),
                      random.choice(list(NullOrder)))
            for source, transform in terms(columns, choices)]
    order = SortOrder(*sort, order_id=1 if sort else 0)

    parts = dict(location='s3://bucket/table', last_column_id=5000,
                 schemas=[schema], current_schema_id=3, partition_specs=[spec],
                 default_spec_id=2, sort_orders=[order],
                 default_sort_order_id=order.order_id,
                 properties={'note': string()})
    if random.random() < 0.5:
        return TableMetadataV2(**parts)
    return TableMetadataV1(**parts, schema=schema, partition_spec=[])


def read(line):
    request = json.loads(line).get('iceberg')
    if request is None:
        table = TableMetadataUtil.parse_raw(line)
        schema, spec = table.schema(), table.spec()
        order = table.sort_order_by_id(table.default_sort_order_id)
        properties = table.properties
    else:
        schema = Schema.model_validate(request['schemaV2'])
        spec = PartitionSpec.model_validate(request.get('partitionSpec', {}))
        order = SortOrder.model_validate(request.get('writeOrder', {}))
        properties = request.get('properties', {})
    return json.dumps({
        'schema': json.loads(schema.model_dump_json()),
        'spec': json.loads(spec.model_dump_json()),
        'partition': str(spec.partition_type(schema)),
        'order': json.loads(order.model_dump_json()),
        'properties': properties,
    }, sort_keys=True)


def main(command, *arguments):
    sys.stdout.reconfigure(encoding='utf-8', newline='')
    if command == 'read':
        with open(arguments[0], encoding='utf-8') as lines:
            for line in lines:
                print(read(line))
        return
    seed, count = map(int, arguments)
    random.seed(seed)
    if command == 'buckets':
        print_buckets(count)
    else:
        for _ in range(count):
            print(any_table().model_dump_json())


if __name__ == '__main__':
    main(*sys.argv[1:])
