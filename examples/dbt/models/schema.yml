version: 2

sources:
  - name: raw
    schema: public
    tables:
      - name: orders
      - name: raw_shops
