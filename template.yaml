AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: One regional Parley instance. docs/aws.md is the guide.

Parameters:
  AdminPrincipals:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: ^(arn:[\w-]+:(iam::\d{12}:(root|(user|role)/[^*\s]+)|sts::\d{12}:assumed-role/[^*/\s]+/[^*/\s]+))?$
    Description: ARNs of the IAM users and roles that have every right. While there is none here or in the catalog, every caller has.
  ApiType:
    Type: String
    Default: HTTP
    AllowedValues: [HTTP, REST]
    Description: The kind of API Gateway. Both serve the same routes; HTTP is cheaper, and REST is free in LocalStack.
  PeerAccounts:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: ^(\d{12})?$
    Description: Other AWS accounts whose instances may exchange frames with this one.
  PeerOrganization:
    Type: String
    Default: ""
    AllowedPattern: ^(o-[a-z0-9]{10,32})?$
    Description: An AWS organization whose instances may exchange frames with this one.
  HandlerArns:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: ^(arn:[\w-]+:lambda:.+)?$
    Description: ARNs of the Lambda functions that activation may invoke. Wildcards are allowed.
  TableArns:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: ^(arn:[\w-]+:dynamodb:.+)?$
    Description: ARNs of your DynamoDB tables that commits may read and write. Wildcards are allowed.
  WatchStreamArn:
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[\w-]+:dynamodb:.+/stream/.+)?$
    Description: The stream of one of your tables, so that watches also see writes made outside Parley.
  CaptureStreamArn:
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[\w-]+:dynamodb:.+/stream/.+)?$
    Description: On an audit child, the stream of a DynamoDB table whose changes go to the master.
  CaptureSource:
    Type: String
    Default: dynamodb
    AllowedPattern: ^[\w.-]{1,64}$
    Description: The source under which the master files those changes.
  CaptureExclude:
    Type: String
    Default: ""
    AllowedPattern: '^( *[\w.-]+\.("[^"]+"|[^.,"]+) *(,|$))*$'
    Description: Attributes to leave out of those changes, as TABLE.ATTRIBUTE with commas between.
  CaptureHash:
    Type: String
    Default: ""
    AllowedPattern: '^( *[\w.-]+\.("[^"]+"|[^.,"]+) *(,|$))*$'
    Description: Attributes whose values are replaced with a keyed hash, in the same form.
  MayCreateKeys:
    Type: String
    Default: "false"
    AllowedValues: ["false", "true"]
    Description: Lets the admin function create and tag KMS keys, which parley cert rotate needs.
  EndAuditDialogs:
    Type: String
    Default: ""
    AllowedPattern: ^((rate|cron)\(.+\))?$
    Description: On an audit master, when to drain and end all audit dialogs, such as cron(0 3 * * ? *).
  AlarmTopicArn:
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[\w-]+:sns:.+)?$
    Description: An SNS topic to notify of alarms.
  Metrics:
    Type: String
    Default: alarms
    AllowedValues: [none, alarms, dashboard]
    Description: Four custom metrics with an alarm each, those and a dashboard, or none. CloudWatch bills for each.
  Recovery:
    Type: String
    Default: sweep
    AllowedValues: [sweep, quick]
    Description: When a function dies in mid-call, its work goes on within two minutes (sweep), or within 30 seconds for more a message (quick).
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]
    Description: How long logs are kept.
  ExistingTable:
    Type: String
    Default: ""
    Description: The name of a restored or retained table to use in place of a new one.
  ExistingTableStreamArn:
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[\w-]+:dynamodb:.+/stream/.+)?$
    Description: The stream of ExistingTable, with new images.
  ExistingBucket:
    Type: String
    Default: ""
    Description: The name of the retained bucket of ExistingTable, if this stack did not create it. Its keys are used too.

Rules:
  TableNeedsItsStream:
    RuleCondition: !Not [!Equals [!Ref ExistingTable, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref ExistingTableStreamArn, ""]]
        AssertDescription: ExistingTable needs ExistingTableStreamArn.
  StreamNeedsItsTable:
    RuleCondition: !Not [!Equals [!Ref ExistingTableStreamArn, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref ExistingTable, ""]]
        AssertDescription: ExistingTableStreamArn needs ExistingTable.
  BucketNeedsItsTable:
    RuleCondition: !Not [!Equals [!Ref ExistingBucket, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref ExistingTable, ""]]
        AssertDescription: ExistingBucket needs ExistingTable, or a new instance would delete its blobs as orphans.

Conditions:
  CreatesTable: !Equals [!Ref ExistingTableStreamArn, ""]
  CreatesBucket: !Equals [!Ref ExistingBucket, ""]
  UsesHttpApi: !Equals [!Ref ApiType, HTTP]
  UsesRestApi: !Equals [!Ref ApiType, REST]
  HasPeerAccounts: !Not [!Equals [!Join ["", !Ref PeerAccounts], ""]]
  HasPeerOrganization: !Not [!Equals [!Ref PeerOrganization, ""]]
  HasHandlers: !Not [!Equals [!Join ["", !Ref HandlerArns], ""]]
  HasTables: !Not [!Equals [!Join ["", !Ref TableArns], ""]]
  WatchesStream: !Not [!Equals [!Ref WatchStreamArn, ""]]
  Captures: !Not [!Equals [!Ref CaptureStreamArn, ""]]
  CreatesKeys: !Equals [!Ref MayCreateKeys, "true"]
  EndsAuditDialogs: !Not [!Equals [!Ref EndAuditDialogs, ""]]
  HasMetrics: !Not [!Equals [!Ref Metrics, none]]
  HasDashboard: !Equals [!Ref Metrics, dashboard]
  RecoversQuickly: !Equals [!Ref Recovery, quick]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]

Globals:
  Function:
    CodeUri: .
    Handler: bootstrap
    Runtime: provided.al2023
    Architectures: [arm64]
    MemorySize: 512
    Timeout: 29
    # A long dialog is a chain of invocations through SQS, which Lambda would otherwise cut at about 16.
    RecursiveLoop: Allow
    LoggingConfig: {LogGroup: !Ref Logs}
    Environment:
      Variables:
        PARLEY_NAME: !Sub ${AWS::StackName}.${AWS::Region}
        PARLEY_TABLE: !If [CreatesTable, !Ref Table, !Ref ExistingTable]
        PARLEY_BUCKET: !If [CreatesBucket, !Ref Bucket, !Ref ExistingBucket]
        PARLEY_KMS_ALIAS: !If [CreatesBucket, !Sub "parley/${Bucket}", !Sub "parley/${ExistingBucket}"]
        PARLEY_INBOUND_QUEUE: !Ref InboundQueue
        PARLEY_DEAD_LETTER_QUEUE: !Ref DeadLetterQueue
        PARLEY_WAKEUP_QUEUE: !Ref WakeupQueue
        PARLEY_ACTIVATION_FUNCTION: !Sub ${AWS::StackName}-activation
        PARLEY_RECOVERY: !Ref Recovery
        PARLEY_ADMIN_PRINCIPALS: !Join [",", !Ref AdminPrincipals]

Resources:
  # Data. It outlives the stack, unless the deploy that creates it fails.

  Table:
    Type: AWS::DynamoDB::Table
    Condition: CreatesTable
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: ready_pk, AttributeType: S}
        - {AttributeName: ready_sk, AttributeType: S}
        - {AttributeName: due_pk, AttributeType: S}
        - {AttributeName: due_sk, AttributeType: S}
        - {AttributeName: listing_pk, AttributeType: S}
        - {AttributeName: listing_sk, AttributeType: S}
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: ready
          KeySchema: [{AttributeName: ready_pk, KeyType: HASH}, {AttributeName: ready_sk, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: due
          KeySchema: [{AttributeName: due_pk, KeyType: HASH}, {AttributeName: due_sk, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: listing
          KeySchema: [{AttributeName: listing_pk, KeyType: HASH}, {AttributeName: listing_sk, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
      StreamSpecification: {StreamViewType: NEW_IMAGE}
      TimeToLiveSpecification: {AttributeName: ttl, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  Bucket:
    Type: AWS::S3::Bucket
    Condition: CreatesBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration: {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      VersioningConfiguration: {Status: Enabled}
      LifecycleConfiguration:
        Rules:
          # The table can be restored to any moment of the last 35 days, and then needs the blobs of that moment.
          - Id: old-versions
            Status: Enabled
            NoncurrentVersionExpiration: {NoncurrentDays: 36}
            ExpiredObjectDeleteMarker: true

  # The keys are named after the bucket, the one name that stays when the table is restored or the stack replaced.

  SigningKey:
    Type: AWS::KMS::Key
    Condition: CreatesBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties: {KeySpec: ECC_NIST_P256, KeyUsage: SIGN_VERIFY, Description: Signs the session keys that a Parley instance offers}

  SigningAlias:
    Type: AWS::KMS::Alias
    Condition: CreatesBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties: {AliasName: !Sub "alias/parley/${Bucket}/signing-1", TargetKeyId: !Ref SigningKey}

  WrappingKey:
    Type: AWS::KMS::Key
    Condition: CreatesBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties: {KeySpec: RSA_3072, KeyUsage: ENCRYPT_DECRYPT, Description: Unwraps the session keys that a Parley instance is offered}

  WrappingAlias:
    Type: AWS::KMS::Alias
    Condition: CreatesBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties: {AliasName: !Sub "alias/parley/${Bucket}/wrapping-1", TargetKeyId: !Ref WrappingKey}

  AuthorityKey:
    Type: AWS::KMS::Key
    Condition: CreatesBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties: {KeySpec: ECC_NIST_P256, KeyUsage: SIGN_VERIFY, Description: Signs the certificates of a Parley master's members}

  AuthorityAlias:
    Type: AWS::KMS::Alias
    Condition: CreatesBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties: {AliasName: !Sub "alias/parley/${Bucket}/authority", TargetKeyId: !Ref AuthorityKey}

  # Queues. Each visibility timeout is six times its function's timeout.

  InboundQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-inbound.fifo
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 120
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 10}

  InboundQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref InboundQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt InboundQueue.Arn
            Condition: {Bool: {aws:SecureTransport: "false"}}
          - !If
            - HasPeerAccounts
            - Effect: Allow
              Principal: {AWS: !Ref PeerAccounts}
              Action: sqs:SendMessage
              Resource: !GetAtt InboundQueue.Arn
            - !Ref AWS::NoValue
          - !If
            - HasPeerOrganization
            - Effect: Allow
              Principal: "*"
              Action: sqs:SendMessage
              Resource: !GetAtt InboundQueue.Arn
              Condition: {StringEquals: {aws:PrincipalOrgID: !Ref PeerOrganization}}
            - !Ref AWS::NoValue

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-dead-letters.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600

  # A wake-up is only a hint, and the sweep replaces one that expires.
  WakeupQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-wakeups
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 900
      VisibilityTimeout: 720

  # Functions

  SendFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      FunctionName: !Sub ${AWS::StackName}-send
      Description: Begins dialogs and sends messages
      Role: !GetAtt SendRole.Arn

  ReceiveFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      FunctionName: !Sub ${AWS::StackName}-receive
      Description: Receives, commits, rolls back and extends
      Role: !GetAtt ReceiveRole.Arn

  EndConversationFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      FunctionName: !Sub ${AWS::StackName}-end-conversation
      Description: Ends dialogs, on request and on a schedule
      Role: !GetAtt EndConversationRole.Arn

  EndAuditDialogsRule:
    Type: AWS::Events::Rule
    Condition: EndsAuditDialogs
    Properties:
      ScheduleExpression: !Ref EndAuditDialogs
      Targets: [{Id: end-conversation, Arn: !GetAtt EndConversationFunction.Arn, Input: '{"task": "end_audit_dialogs"}'}]

  EndAuditDialogsPermission:
    Type: AWS::Lambda::Permission
    Condition: EndsAuditDialogs
    Properties:
      FunctionName: !Ref EndConversationFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt EndAuditDialogsRule.Arn

  AdminFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      FunctionName: !Sub ${AWS::StackName}-admin
      Description: Serves every other call
      Role: !GetAtt AdminRole.Arn

  TransmitFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      FunctionName: !Sub ${AWS::StackName}-transmit
      Description: Transmits messages whose sender died after its commit
      Role: !GetAtt TransmitRole.Arn
      Events:
        Segments:
          Type: DynamoDB
          Properties:
            Stream: !If [CreatesTable, !GetAtt Table.StreamArn, !Ref ExistingTableStreamArn]
            Enabled: !If [RecoversQuickly, true, false]
            StartingPosition: TRIM_HORIZON
            BatchSize: 100
            # By then most segments are acknowledged and gone, and need no second transmission.
            MaximumBatchingWindowInSeconds: 2
            # Records are hints that the sweep makes up for, so none may hold up its shard.
            MaximumRetryAttempts: 1
            MaximumRecordAgeInSeconds: 120
            FilterCriteria:
              Filters: [{Pattern: '{"dynamodb": {"NewImage": {"sk": {"S": [{"prefix": "out#"}]}}}}'}]

  DeliverFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      FunctionName: !Sub ${AWS::StackName}-deliver
      Description: Stores and acknowledges frames from other instances
      Role: !GetAtt DeliverRole.Arn
      Timeout: 20
      Events:
        Frames:
          Type: SQS
          Properties:
            Queue: !GetAtt InboundQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]

  TickFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      FunctionName: !Sub ${AWS::StackName}-tick
      Description: Fires timers, ends leases and retransmits
      Role: !GetAtt TickRole.Arn
      Timeout: 120
      Events:
        Wakeups:
          Type: SQS
          Properties:
            Queue: !GetAtt WakeupQueue.Arn
            BatchSize: 10
            ScalingConfig: {MaximumConcurrency: 2}
        Sweep:
          Type: Schedule
          Properties: {Schedule: rate(1 minute), Input: '{"task": "sweep"}'}
        Metrics:
          Type: Schedule
          Properties: {Schedule: rate(5 minutes), Input: '{"task": "metrics"}', State: !If [HasMetrics, ENABLED, DISABLED]}
        SweepBlobs:
          Type: Schedule
          Properties: {Schedule: rate(1 day), Input: '{"task": "sweep_blobs"}'}

  # Retries are unlimited: a record that is passed over would leave a cache stale.
  WatchedChanges:
    Type: AWS::Lambda::EventSourceMapping
    Condition: WatchesStream
    Properties: {FunctionName: !Ref TickFunction, EventSourceArn: !Ref WatchStreamArn, StartingPosition: TRIM_HORIZON, BatchSize: 100}

  ActivationFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      FunctionName: !Sub ${AWS::StackName}-activation
      Description: Runs handlers for queues that have messages
      Role: !GetAtt ActivationRole.Arn
      Timeout: 900
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 120}
      Events:
        ReadyGroups:
          Type: DynamoDB
          Properties:
            Stream: !If [CreatesTable, !GetAtt Table.StreamArn, !Ref ExistingTableStreamArn]
            Enabled: !If [RecoversQuickly, true, false]
            StartingPosition: TRIM_HORIZON
            BatchSize: 100
            # By then the commit's own wake-up has had most groups taken.
            MaximumBatchingWindowInSeconds: 1
            # Records are hints that the sweep makes up for, so none may hold up its shard.
            MaximumRetryAttempts: 1
            MaximumRecordAgeInSeconds: 120
            FilterCriteria:
              Filters: [{Pattern: '{"dynamodb": {"NewImage": {"ready_pk": {"S": [{"prefix": "ready#"}]}}}}'}]

  CaptureFunction:
    Type: AWS::Serverless::Function
    Condition: Captures
    Metadata: {BuildMethod: makefile}
    Properties:
      FunctionName: !Sub ${AWS::StackName}-capture
      Description: Ships the changes of a DynamoDB table to the audit
      Role: !GetAtt CaptureRole.Arn
      Timeout: 120
      Environment:
        Variables:
          PARLEY_CAPTURE_SOURCE: !Ref CaptureSource
          PARLEY_CAPTURE_EXCLUDE: !Ref CaptureExclude
          PARLEY_CAPTURE_HASH: !Ref CaptureHash
      Events:
        Changes:
          Type: DynamoDB
          # Retries are unlimited: a record that is passed over would be missing from the audit.
          Properties: {Stream: !Ref CaptureStreamArn, StartingPosition: TRIM_HORIZON, BatchSize: 1000, MaximumBatchingWindowInSeconds: 1}

  # Rights. Every function runs the engine, and has beyond that only what its own job needs.

  EnginePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt Logs.Arn
          - Effect: Allow
            Action:
              - dynamodb:GetItem
              - dynamodb:BatchGetItem
              - dynamodb:Query
              - dynamodb:PutItem
              - dynamodb:DeleteItem
              - dynamodb:ConditionCheckItem
              - dynamodb:BatchWriteItem
              - dynamodb:DescribeTable # the table's id tells an instance that it has been restored
            Resource: !If
              - CreatesTable
              - [!GetAtt Table.Arn, !Sub "${Table.Arn}/index/*"]
              - - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingTable}
                - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingTable}/index/*
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
            Resource: !If [CreatesBucket, !Sub "${Bucket.Arn}/*", !Sub "arn:${AWS::Partition}:s3:::${ExistingBucket}/*"]
          # Without it S3 reports a missing blob as forbidden.
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !If [CreatesBucket, !GetAtt Bucket.Arn, !Sub "arn:${AWS::Partition}:s3:::${ExistingBucket}"]
          # By alias, so that the keys of a rotation need no change here.
          - Effect: Allow
            Action: [kms:GetPublicKey, kms:Sign, kms:Decrypt]
            Resource: !Sub arn:${AWS::Partition}:kms:${AWS::Region}:${AWS::AccountId}:key/*
            Condition:
              StringLike:
                kms:RequestAlias: !If [CreatesBucket, !Sub "alias/parley/${Bucket}/*", !Sub "alias/parley/${ExistingBucket}/*"]
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-activation
          - Effect: Allow
            Action: sqs:SendMessage
            Resource: [!GetAtt WakeupQueue.Arn, !Sub "arn:${AWS::Partition}:sqs:*:${AWS::AccountId}:*-inbound.fifo"]
          - !If
            - HasPeerAccounts
            - Effect: Allow
              Action: sqs:SendMessage
              Resource: !Sub arn:${AWS::Partition}:sqs:*:*:*-inbound.fifo
              Condition: {StringEquals: {aws:ResourceAccount: !Ref PeerAccounts}}
            - !Ref AWS::NoValue
          - !If
            - HasPeerOrganization
            - Effect: Allow
              Action: sqs:SendMessage
              Resource: !Sub arn:${AWS::Partition}:sqs:*:*:*-inbound.fifo
              Condition: {StringEquals: {aws:ResourceOrgID: !Ref PeerOrganization}}
            - !Ref AWS::NoValue

  UserTablesPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasTables
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:ConditionCheckItem]
            Resource: !Ref TableArns

  # A watch reads its item, whether or not TableArns names the table.
  WatchedTablePolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: WatchesStream
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:ConditionCheckItem]
            Resource: !Select [0, !Split [/stream/, !Ref WatchStreamArn]]

  StreamPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:DescribeStream, dynamodb:GetRecords, dynamodb:GetShardIterator]
            Resource: !If [CreatesTable, !GetAtt Table.StreamArn, !Ref ExistingTableStreamArn]
          - Effect: Allow
            Action: dynamodb:ListStreams
            Resource: "*"

  SendRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref EnginePolicy]

  ReceiveRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref EnginePolicy
        - !If [HasTables, !Ref UserTablesPolicy, !Ref "AWS::NoValue"]
        - !If [WatchesStream, !Ref WatchedTablePolicy, !Ref "AWS::NoValue"]

  EndConversationRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref EnginePolicy]

  AdminRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref EnginePolicy]
      Policies:
        - !If
          - HasTables
          - PolicyName: read-user-tables
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:Scan]
                  Resource: !Ref TableArns
          - !Ref AWS::NoValue
        - !If
          - CreatesKeys
          - PolicyName: create-keys
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                # A key has no ARN before it exists.
                - Effect: Allow
                  Action: [kms:CreateKey, kms:TagResource]
                  Resource: "*"
                  Condition:
                    StringEquals:
                      aws:RequestTag/parley-keys: !If [CreatesBucket, !Sub "parley/${Bucket}", !Sub "parley/${ExistingBucket}"]
                - Effect: Allow
                  Action: kms:CreateAlias
                  Resource: !Sub
                    - arn:${AWS::Partition}:kms:${AWS::Region}:${AWS::AccountId}:alias/parley/${Name}/*
                    - Name: !If [CreatesBucket, !Ref Bucket, !Ref ExistingBucket]
                - Effect: Allow
                  Action: [kms:CreateAlias, kms:ScheduleKeyDeletion]
                  Resource: !Sub arn:${AWS::Partition}:kms:${AWS::Region}:${AWS::AccountId}:key/*
                  Condition:
                    StringEquals:
                      aws:ResourceTag/parley-keys: !If [CreatesBucket, !Sub "parley/${Bucket}", !Sub "parley/${ExistingBucket}"]
          - !Ref AWS::NoValue

  TransmitRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref EnginePolicy, !Ref StreamPolicy]

  DeliverRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref EnginePolicy]
      Policies:
        - PolicyName: frames
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:ChangeMessageVisibility]
                Resource: !GetAtt InboundQueue.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt DeadLetterQueue.Arn

  TickRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref EnginePolicy, !If [WatchesStream, !Ref WatchedTablePolicy, !Ref "AWS::NoValue"]]
      Policies:
        - PolicyName: wakeups
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt WakeupQueue.Arn
        # The sweep of blobs goes on in a new invocation when its time runs out.
        - PolicyName: long-sweeps
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-tick
        - !If
          - HasTables
          - PolicyName: watched-tables
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Action: [dynamodb:GetItem, dynamodb:DescribeStream, dynamodb:GetRecords, dynamodb:GetShardIterator]
                  Resource: !Ref TableArns
                - Effect: Allow
                  Action: dynamodb:ListStreams
                  Resource: "*"
          - !Ref AWS::NoValue
        - !If
          - WatchesStream
          - PolicyName: watched-stream
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Action: [dynamodb:DescribeStream, dynamodb:GetRecords, dynamodb:GetShardIterator]
                  Resource: !Ref WatchStreamArn
                - Effect: Allow
                  Action: dynamodb:ListStreams
                  Resource: "*"
          - !Ref AWS::NoValue

  ActivationRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref EnginePolicy
        - !Ref StreamPolicy
        - !If [HasTables, !Ref UserTablesPolicy, !Ref "AWS::NoValue"]
        - !If [WatchesStream, !Ref WatchedTablePolicy, !Ref "AWS::NoValue"]
      Policies:
        - !If
          - HasHandlers
          - PolicyName: handlers
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Action: lambda:InvokeFunction
                  Resource: !Ref HandlerArns
          - !Ref AWS::NoValue

  CaptureRole:
    Type: AWS::IAM::Role
    Condition: Captures
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref EnginePolicy]
      Policies:
        - PolicyName: captured-stream
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:DescribeStream, dynamodb:GetRecords, dynamodb:GetShardIterator]
                Resource: !Ref CaptureStreamArn
              - Effect: Allow
                Action: dynamodb:ListStreams
                Resource: "*"

  # The API, in its two kinds. Every route needs an IAM signature.

  HttpApi:
    Type: AWS::ApiGatewayV2::Api
    Condition: UsesHttpApi
    Properties: {Name: !Ref "AWS::StackName", ProtocolType: HTTP}

  HttpStage:
    Type: AWS::ApiGatewayV2::Stage
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, StageName: $default, AutoDeploy: true}

  SendIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, IntegrationType: AWS_PROXY, PayloadFormatVersion: "2.0", IntegrationUri: !GetAtt SendFunction.Arn}

  ReceiveIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, IntegrationType: AWS_PROXY, PayloadFormatVersion: "2.0", IntegrationUri: !GetAtt ReceiveFunction.Arn}

  EndConversationIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, IntegrationType: AWS_PROXY, PayloadFormatVersion: "2.0", IntegrationUri: !GetAtt EndConversationFunction.Arn}

  AdminIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, IntegrationType: AWS_PROXY, PayloadFormatVersion: "2.0", IntegrationUri: !GetAtt AdminFunction.Arn}

  BeginRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, AuthorizationType: AWS_IAM, RouteKey: POST /v1/begin, Target: !Sub "integrations/${SendIntegration}"}

  SendRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, AuthorizationType: AWS_IAM, RouteKey: POST /v1/send, Target: !Sub "integrations/${SendIntegration}"}

  ReceiveRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, AuthorizationType: AWS_IAM, RouteKey: POST /v1/receive, Target: !Sub "integrations/${ReceiveIntegration}"}

  CommitRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, AuthorizationType: AWS_IAM, RouteKey: POST /v1/commit, Target: !Sub "integrations/${ReceiveIntegration}"}

  RollbackRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, AuthorizationType: AWS_IAM, RouteKey: POST /v1/rollback, Target: !Sub "integrations/${ReceiveIntegration}"}

  ExtendRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, AuthorizationType: AWS_IAM, RouteKey: POST /v1/extend, Target: !Sub "integrations/${ReceiveIntegration}"}

  EndRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, AuthorizationType: AWS_IAM, RouteKey: POST /v1/end, Target: !Sub "integrations/${EndConversationIntegration}"}

  DefaultRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: UsesHttpApi
    Properties: {ApiId: !Ref HttpApi, AuthorizationType: AWS_IAM, RouteKey: $default, Target: !Sub "integrations/${AdminIntegration}"}

  RestApi:
    Type: AWS::Serverless::Api
    Condition: UsesRestApi
    Properties:
      StageName: parley
      OpenApiVersion: 3.0.1
      EndpointConfiguration: {Type: REGIONAL}
      DefinitionBody:
        openapi: 3.0.1
        info: {title: !Ref "AWS::StackName", version: "1"}
        x-amazon-apigateway-binary-media-types: [application/octet-stream]
        paths:
          /v1/begin:
            post:
              x-amazon-apigateway-auth: {type: AWS_IAM}
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${SendFunction.Arn}/invocations
          /v1/send:
            post:
              x-amazon-apigateway-auth: {type: AWS_IAM}
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${SendFunction.Arn}/invocations
          /v1/receive:
            post:
              x-amazon-apigateway-auth: {type: AWS_IAM}
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${ReceiveFunction.Arn}/invocations
          /v1/commit:
            post:
              x-amazon-apigateway-auth: {type: AWS_IAM}
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${ReceiveFunction.Arn}/invocations
          /v1/rollback:
            post:
              x-amazon-apigateway-auth: {type: AWS_IAM}
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${ReceiveFunction.Arn}/invocations
          /v1/extend:
            post:
              x-amazon-apigateway-auth: {type: AWS_IAM}
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${ReceiveFunction.Arn}/invocations
          /v1/end:
            post:
              x-amazon-apigateway-auth: {type: AWS_IAM}
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${EndConversationFunction.Arn}/invocations
          /{proxy+}:
            x-amazon-apigateway-any-method:
              x-amazon-apigateway-auth: {type: AWS_IAM}
              x-amazon-apigateway-integration:
                type: aws_proxy
                httpMethod: POST
                uri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${AdminFunction.Arn}/invocations

  SendPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref SendFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub
        - arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*
        - Api: !If [UsesHttpApi, !Ref HttpApi, !Ref RestApi]

  ReceivePermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref ReceiveFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub
        - arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*
        - Api: !If [UsesHttpApi, !Ref HttpApi, !Ref RestApi]

  EndConversationPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref EndConversationFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub
        - arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*
        - Api: !If [UsesHttpApi, !Ref HttpApi, !Ref RestApi]

  AdminPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref AdminFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub
        - arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*
        - Api: !If [UsesHttpApi, !Ref HttpApi, !Ref RestApi]

  # Logs and alarms

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /parley/${AWS::StackName}
      RetentionInDays: !Ref LogRetentionDays

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Frames were refused or could not be stored. Their senders still hold the messages.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  InboundBacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A frame has waited for more than five minutes.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt InboundQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 300
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  TickErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Timers, leases or retransmissions keep failing.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref TickFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  ThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda is throttling the functions. Raise the account's quota of concurrent executions, which may be as low as 10.
      Metrics:
        - {Id: throttles, Expression: SUM(METRICS())}
        - Id: send
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Ref SendFunction}]}
            Period: 300
            Stat: Sum
        - Id: receive
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Ref ReceiveFunction}]}
            Period: 300
            Stat: Sum
        - Id: deliver
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Ref DeliverFunction}]}
            Period: 300
            Stat: Sum
        - Id: tick
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Ref TickFunction}]}
            Period: 300
            Stat: Sum
        - Id: activation
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Ref ActivationFunction}]}
            Period: 300
            Stat: Sum
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  CaptureLagAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Captures
    Properties:
      AlarmDescription: Captured changes have waited for more than an hour. The stream drops them after 24.
      Namespace: AWS/Lambda
      MetricName: IteratorAge
      Dimensions: [{Name: FunctionName, Value: !Ref CaptureFunction}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 3600000
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  OldestMessageAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasMetrics
    Properties:
      AlarmDescription: A message has been unread for 15 minutes. Run parley status; docs/troubleshooting.md is the runbook.
      Namespace: Parley
      MetricName: OldestMessageAge
      Dimensions: [{Name: Instance, Value: !Sub "${AWS::StackName}.${AWS::Region}"}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 900
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  OldestUnacknowledgedAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasMetrics
    Properties:
      AlarmDescription: Another instance has not acknowledged a message for 15 minutes. Run parley status; docs/troubleshooting.md is the runbook.
      Namespace: Parley
      MetricName: OldestUnacknowledgedAge
      Dimensions: [{Name: Instance, Value: !Sub "${AWS::StackName}.${AWS::Region}"}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 900
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  ParkedGroupsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasMetrics
    Properties:
      AlarmDescription: A group keeps failing and is parked. Run parley status; docs/troubleshooting.md is the runbook.
      Namespace: Parley
      MetricName: ParkedGroups
      Dimensions: [{Name: Instance, Value: !Sub "${AWS::StackName}.${AWS::Region}"}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  ProblemsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasMetrics
    Properties:
      AlarmDescription: The status has shown a problem for 15 minutes, or cannot be read. Run parley status; docs/troubleshooting.md is the runbook.
      Namespace: Parley
      MetricName: Problems
      Dimensions: [{Name: Instance, Value: !Sub "${AWS::StackName}.${AWS::Region}"}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      # An alarm begins in INSUFFICIENT_DATA without notifying, so this tells of a metric that stops and not of one that has yet to start.
      TreatMissingData: missing
      InsufficientDataActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Longest wait, in seconds", "region": "${AWS::Region}", "period": 300, "stat": "Maximum", "metrics": [
            ["Parley", "OldestMessageAge", "Instance", "${AWS::StackName}.${AWS::Region}"],
            ["Parley", "OldestUnacknowledgedAge", "Instance", "${AWS::StackName}.${AWS::Region}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Needs an operator", "region": "${AWS::Region}", "period": 300, "stat": "Maximum", "metrics": [
            ["Parley", "Problems", "Instance", "${AWS::StackName}.${AWS::Region}"],
            ["Parley", "ParkedGroups", "Instance", "${AWS::StackName}.${AWS::Region}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Frames waiting", "region": "${AWS::Region}", "period": 300, "stat": "Maximum", "metrics": [
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${InboundQueue.QueueName}"],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetterQueue.QueueName}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Function errors", "region": "${AWS::Region}", "period": 300, "stat": "Sum", "metrics": [
            ["AWS/Lambda", "Errors", "FunctionName", "${SendFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${ReceiveFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${DeliverFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${TickFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${ActivationFunction}"]]}}
        ]}

Outputs:
  ApiUrl:
    Description: The URL for clients.
    Value: !If
      - UsesHttpApi
      - !Sub https://${HttpApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}
      - !Sub https://${RestApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/parley
  ApiArn:
    Description: What callers' policies name, followed by /*/METHOD/PATH.
    Value: !Sub
      - arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}
      - Api: !If [UsesHttpApi, !Ref HttpApi, !Ref RestApi]
  InboundQueueUrl:
    Description: This instance's address, for other instances' routes.
    Value: !Ref InboundQueue
  InboundQueueArn:
    Description: The same queue, for the policies of embedded instances.
    Value: !GetAtt InboundQueue.Arn
  DeadLetterQueueUrl:
    Description: Where refused frames are kept for 14 days.
    Value: !Ref DeadLetterQueue
  TableName:
    Description: The table, which is retained when the stack is deleted.
    Value: !If [CreatesTable, !Ref Table, !Ref ExistingTable]
  BucketName:
    Description: The bucket of large messages and of the audit's rows, which is retained when the stack is deleted.
    Value: !If [CreatesBucket, !Ref Bucket, !Ref ExistingBucket]
  RecoveryMode:
    Description: The Recovery parameter. With sweep, the triggers on the table's stream are disabled.
    Value: !Ref Recovery
  LogGroupName:
    Description: The logs of all functions.
    Value: !Ref Logs
