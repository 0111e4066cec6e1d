version: 2

sources:
  - name: laboratory
    schema: main
    tables:
      - name: lab_results
