openapi: 3.0.3
info: { title: Shop, version: "1" }
security: [{ key: [] }]
paths:
  /orders/{id}:
    parameters:
      - { name: id, in: path, required: true, schema: { type: integer } }
    get:
      operationId: getOrder
      summary: Read an order
      responses:
        "200": { $ref: "#/components/responses/Order" }
    patch:
      operationId: updateOrder
      summary: Change an order
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Order" }
      responses:
        "200": { $ref: "#/components/responses/Order" }
components:
  securitySchemes:
    key: { type: http, scheme: bearer }
  responses:
    Order:
      description: The order
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Order" }
  schemas:
    Order:
      type: object
      properties:
        status: { type: string, enum: [open, shipped, cancelled] }
        address: { type: string }
